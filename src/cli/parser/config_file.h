#pragma once

#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace halfbyte {

inline constexpr const char* kConfigFlag = "--config";

/// The words of a command line that sets what this YAML file does. Errors name the file and the
/// line, which a reader behind CLI11's Config interface could not: it is given only a stream.
std::vector<std::string> read_config_file(const Flags& flags, const std::string& file);

}  // namespace halfbyte
