#include "base/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace halfbyte {

bool takes_escape_codes(std::FILE* out) {
    const char* kind = std::getenv("TERM");
    return isatty(fileno(out)) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

bool takes_color(std::FILE* out) {
    const char* refusal = std::getenv("NO_COLOR");
    return takes_escape_codes(out) && (refusal == nullptr || *refusal == '\0');
}

std::size_t terminal_columns(std::FILE* out) {
    winsize size{};
    const bool known = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return known ? size.ws_col : 80;
}

}  // namespace halfbyte
