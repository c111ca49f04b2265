#pragma once

#include <string>
#include <vector>

#include "cli/parser/command.h"

namespace halfbyte {

/// Sets the flags that `words` give, and returns the command that they name. If there is none to
/// run, it prints the help, the version or what is wrong, and throws ExitStatus.
const Command& parse_arguments(const Command& program, std::vector<std::string> words);

}  // namespace halfbyte
