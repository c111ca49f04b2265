#include "runtime/loading/shell_quote.h"

namespace halfbyte {

std::string for_shell(const std::string& word) {
    if (!word.empty() && word.find_first_of(" \t\n'\"\\$&;|<>()*?[]{}~#!`") == std::string::npos) {
        return word;
    }
    std::string quoted = "'";
    for (const char letter : word) {
        quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    }
    return quoted + "'";
}

}  // namespace halfbyte
