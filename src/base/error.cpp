#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace halfbyte {

void abort_on_bug(std::string_view expectation, const std::source_location& where) {
    fmt::print(stderr, "halfbyte: internal error at {}:{}: expected that {}\n", where.file_name(),
               where.line(), expectation);
    std::abort();
}

}  // namespace halfbyte
