#pragma once

#include <string>
#include <vector>

#include "cli/flags.h"

namespace halfbyte {

/// Sets the flags that `words` give. Throws Error for a wrong or missing one.
void set_flags(const Flags& flags, const std::vector<std::string>& words);

}  // namespace halfbyte
