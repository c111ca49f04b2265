#pragma once

// The JSON files that stand beside a synthetic checkpoint's weights.

#include <span>
#include <string>
#include <vector>

#include "base/tokens.h"
#include "toolkit/synth/synth.h"

namespace halfbyte {

/// `unquantized` names the modules for Quark's exclude list.
std::string config_json(const SynthOptions& options, std::span<const std::string> unquantized);

std::string generation_config_json(int vocab_size);

// A byte-level vocabulary in which every id has a token: the 256 bytes, made-up words, and GLM's
// added tokens last.

int smallest_vocab_size();

std::vector<TokenId> stop_tokens(int vocab_size);

std::string tokenizer_json(int vocab_size);
std::string tokenizer_config_json();

}  // namespace halfbyte
