#pragma once

#include <cstddef>
#include <string>

#include "cli/command.h"

namespace halfbyte {

/// What `--help` prints. `path` is how the command is called, such as "halfbyte eval kl".
std::string help_text(const Command& command, const std::string& path, std::size_t columns);

}  // namespace halfbyte
