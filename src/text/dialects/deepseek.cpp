// Its tool calls are not parsed.

#include "text/dialects/dialect.h"

namespace halfbyte {

constexpr Dialect kDeepseekDialect = {
    .signs = {"<｜Assistant｜>"},
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "deepseek-r1, deepseek-v3",
    .thinks = {"thinking"},
    .clears_thinking = {"drop_thinking"},
    .stop_tokens = "<｜end▁of▁sentence｜>",
};

}  // namespace halfbyte
