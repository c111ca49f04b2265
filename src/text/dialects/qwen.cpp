// Qwen2.5 and Qwen3, whose calls are those of Hermes.

#include "text/dialects/dialect.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

// <tool_call>{"name": "name", "arguments": {"k": "v"}}</tool_call>
constexpr CallSyntax kHermesCalls = {
    .description = "as JSON",
    .openers = {kCallOpen},
    .closer = kCallClose,
    .make_reader = make_json_call_reader,
    .before_calls = "\n",
    .before_name = R"({"name": )",
    .after_name = R"(, "arguments": )",
    .after_arguments = "}",
    .after_calls = "\n",
};

}  // namespace

constexpr Dialect kQwenDialect = {
    .signs = {kCallOpen, "arguments"},
    .counter_sign = "<function=",  // Qwen3-Coder puts another syntax inside the same tags
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "qwen3, qwen3-thinking",
    .thinks = {"enable_thinking"},
    .clears_thinking = {"preserve_thinking", "false", "true"},
    .calls = &kHermesCalls,
    .call_parsers = "qwen25, qwen, hermes",
    .stop_tokens = "<|im_end|>",
};

}  // namespace halfbyte
