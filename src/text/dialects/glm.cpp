#include "text/dialects/dialect.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

// <tool_call>name<arg_key>k</arg_key><arg_value>v</arg_value></tool_call>
constexpr CallSyntax kGlmCalls = {
    .description = "in GLM's syntax",
    .openers = {kCallOpen},
    .closer = kCallClose,
    .make_reader = make_tagged_call_reader,
    .tagged = true,
    .after_name = "\n",
};

}  // namespace

constexpr Dialect kGlmDialect = {
    .signs = {kCallOpen, kKeyOpen},
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "glm45",
    .thinks = {"enable_thinking"},
    .clears_thinking = {"clear_thinking"},
    .calls = &kGlmCalls,
    .call_parsers = "glm47, glm45, glm",
    .stop_tokens = "<|user|>, <|observation|>",
};

}  // namespace halfbyte
