#pragma once

#include <string>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

// A byte-level vocabulary in which every id has a token: the 256 bytes, made-up words, and GLM's
// added tokens last.

int smallest_vocab_size();

std::vector<TokenId> stop_tokens(int vocab_size);

std::string tokenizer_json(int vocab_size);
std::string tokenizer_config_json();

}  // namespace halfbyte
