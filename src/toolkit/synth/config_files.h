#pragma once

#include <span>
#include <string>

#include "toolkit/synth/synth.h"

namespace halfbyte {

/// `unquantized` names the modules for Quark's exclude list.
std::string config_json(const SynthOptions& options, std::span<const std::string> unquantized);

std::string generation_config_json(int vocab_size);

}  // namespace halfbyte
