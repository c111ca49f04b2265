#pragma once

// The texts of `--help`, wrapped to the terminal. CLI11 lays them out, but wraps nothing.

#include <cstddef>
#include <string>

#include "cli/parser/command.h"

namespace halfbyte {

/// Where descriptions begin.
inline constexpr std::size_t kHelpColumn = 30;

/// The command's summary, for its parent's list and for the top of its own help.
std::string command_description(const Command& command);
std::string command_heading(const Command& command);

std::string example_section(const Command& command);

std::string flag_description(const Flag& flag);
std::string value_name_shown(const Flag& flag);

}  // namespace halfbyte
