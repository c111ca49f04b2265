#pragma once

#include <string>

namespace halfbyte {

/// Quoted if need be, for a command line that is printed.
std::string for_shell(const std::string& word);

}  // namespace halfbyte
