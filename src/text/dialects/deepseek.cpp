// Its tool calls are not parsed.

#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

bool is_deepseek_template(std::string_view source) {
    return has_text(source, "<｜Assistant｜>");
}

}  // namespace

constexpr Dialect kDeepseekDialect = {
    .recognises = is_deepseek_template,
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "deepseek-r1, deepseek-v3",
    .thinks = {"thinking"},
    .clears_thinking = {"drop_thinking"},
    .stop_tokens = "<｜end▁of▁sentence｜>",
};

}  // namespace halfbyte
