// Only its switch for thinking is known.

#include "text/dialects/dialect.h"

namespace halfbyte {

constexpr Dialect kMinimaxDialect = {
    .thinks = {"thinking_mode", R"("enabled")", R"("disabled")"},
};

}  // namespace halfbyte
