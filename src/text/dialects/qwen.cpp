// Qwen2.5 and Qwen3 call tools as Hermes does. Qwen3-Coder, and all from Qwen3.5 on, write XML.

#include "text/dialects/dialect.h"
#include "text/output/call_reader.h"

namespace halfbyte {
namespace {

// <tool_call>{"name": "name", "arguments": {"k": "v"}}</tool_call>
constexpr CallSyntax kHermesCalls = {
    .description = "as JSON",
    .tokens = {kCallOpen, kCallClose},
    .openers = {kCallOpen},
    .closer = kCallClose,
    .make_reader = make_json_call_reader,
    .before_calls = "\n",
    .before_name = R"({"name": )",
    .quotes_name = true,
    .after_name = R"(, "arguments": )",
    .after_arguments = "}",
    .after_calls = "\n",
};

constexpr ArgumentTags kQwenXmlArguments = {
    .before_key = "<parameter=",
    .after_key = ">",
    .before_string = "\n",
    .before_json = "\n",
    .after_value = "\n</parameter>",
    .takes_python_words = true,  // as the templates before Qwen3.6 print them
};

constexpr std::string_view kFunctionOpen = "<function=";

// <tool_call><function=name><parameter=k>v</parameter></function></tool_call>, on several lines
constexpr CallSyntax kQwenXmlCalls = {
    .description = "in Qwen3-Coder's XML",
    .tokens = {kCallOpen, kCallClose},
    .openers = {kCallOpen, kFunctionOpen},
    .closer = kCallClose,
    .stray_closer = kCallClose,
    .make_reader = make_call_block_reader,
    .before_calls = "\n",
    .before_name = kFunctionOpen,
    .after_name = ">\n",
    .argument_tags = &kQwenXmlArguments,
    .after_arguments = "</function>",
    .after_calls = "\n",
};

}  // namespace

constexpr Dialect kQwenXmlDialect = {
    .signs = {kCallOpen, kFunctionOpen},
    .calls = &kQwenXmlCalls,
    .call_parsers = "qwen3_coder",
    .stop_tokens = "<|im_end|>",
};

constexpr Dialect kQwenDialect = {
    .signs = {kCallOpen, "arguments"},
    .thinking_tags = &kThinkTags,
    .reasoning_parsers = "qwen3, qwen3-thinking",
    .thinks = {"enable_thinking"},
    .clears_thinking = {"preserve_thinking", "false", "true"},
    .calls = &kHermesCalls,
    .call_parsers = "qwen25, qwen, hermes",
    .stop_tokens = "<|im_end|>",
};

}  // namespace halfbyte
