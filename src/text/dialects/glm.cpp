#include "text/dialects/dialect.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

constexpr ArgumentTags kGlmArguments = {
    .before_key = kKeyOpen,
    .after_key = kKeyClose,
    .before_string = kValueOpen,
    .before_json = kValueOpen,
    .after_value = kValueClose,
    .has_glm_slips = true,
};

// <tool_call>name<arg_key>k</arg_key><arg_value>v</arg_value></tool_call>
constexpr CallSyntax kGlmCalls = {
    .description = "in GLM's syntax",
    .tokens = {kCallOpen, kCallClose, kKeyOpen, kKeyClose, kValueOpen, kValueClose},
    .openers = {kCallOpen},
    .closer = kCallClose,
    .make_reader = make_tagged_call_reader,
    .after_name = "\n",
    .argument_tags = &kGlmArguments,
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
