#pragma once

#include <string>
#include <vector>

#include "cli/flags/flags.h"

namespace halfbyte {

/// Documents `--config`, which `expand_launch_line` takes away before any flag is set.
Flag config_flag();

/// Whether the program's arguments, of which there are some, are SGLang's flags without a command.
bool is_bare_launch_line(const std::vector<std::string>& words);

/// Rewrites flags as SGLang takes them into whole names and values. CLI11 knows no abbreviations,
/// and would take the next flag for the value of an empty `--api-key`. The entries of `--config
/// FILE` come first, so that the command line wins. Throws Error for an unknown flag or a wrong
/// file.
std::vector<std::string> expand_launch_line(const Flags& flags,
                                            const std::vector<std::string>& words);

}  // namespace halfbyte
