#pragma once

#include <string>
#include <vector>

#include "cli/flags.h"

namespace halfbyte {

/// Documents `--config`, which `expand_launch_line` takes away before any flag is set.
Flag config_flag();

/// Rewrites arguments as SGLang takes them into whole names and values. A flag may be cut to any
/// start that only it has, and a list may be several words. The entries of `--config FILE` come
/// first, so that the command line wins. Throws Error for an unknown flag or a wrong file.
std::vector<std::string> expand_launch_line(const Flags& flags,
                                            const std::vector<std::string>& arguments);

}  // namespace halfbyte
