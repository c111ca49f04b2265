#include <gtest/gtest.h>

#include <utility>

#include "support/temp_folder.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

/// Whether it thinks, and how it calls.
using Detected = std::pair<bool, const CallSyntax*>;

Detected detected(const std::filesystem::path& file) {
    const Markup markup = detect_markup(ChatTemplate::load("models/tiny-glm", file).value());
    return {markup.reasoning != nullptr, markup.calls};
}

TEST(Dialects, AreDetectedFromTheTemplate) {
    const TempFolder folder;
    const auto of = [&](const char* source) { return detected(folder.write("a.jinja", source)); };

    EXPECT_EQ(detected("models/tiny-glm/chat_template.jinja"), Detected(true, kGlmDialect.calls));
    EXPECT_EQ(of(R"(<tool_call>{"name": , "arguments": })"), Detected(false, kQwenDialect.calls));
    EXPECT_EQ(of("<tool_call><function=f>arguments</think>"),
              Detected(true, kQwenXmlDialect.calls));
    EXPECT_EQ(of("<｜tool▁calls▁begin｜>function<｜tool▁sep｜>```json"), Detected(false, nullptr));
    EXPECT_EQ(of("<|user|>{{ messages }}<|end|>"), Detected(false, nullptr));
    EXPECT_EQ(of("Begin with <|tool_call|> or <tool_call>, and the arguments."),
              Detected(false, kGraniteDialect.calls));
    EXPECT_EQ(of("{{ messages }}"), Detected(false, nullptr));
}

TEST(Dialects, AreDetectedFromPublishedTemplates) {
    const std::filesystem::path real = "../shared/data/templates";
    if (!std::filesystem::exists(real)) {
        GTEST_SKIP() << "the published templates are not in " << real;
    }
    for (const char* name : {"GLM-4.6.jinja", "GLM-4.7-Flash.jinja", "GLM-5.2.jinja"}) {
        EXPECT_EQ(detected(real / name), Detected(true, kGlmDialect.calls));
    }
    EXPECT_EQ(detected(real / "Qwen-Qwen3-0.6B.jinja"), Detected(true, kQwenDialect.calls));
    EXPECT_EQ(detected(real / "Qwen3-Coder.jinja"), Detected(false, kQwenXmlDialect.calls));
    EXPECT_EQ(detected(real / "deepseek-ai-DeepSeek-V4.1-Flash-1017.jinja"),
              Detected(true, nullptr));
}

TEST(Dialects, KnowTheirTagsAndNoOthers) {
    for (const char* tag :
         {"<think>", "</tool_call>", "<|tool_call|>", "</arg_value>", "｜DSML｜"}) {
        EXPECT_TRUE(is_marker(tag)) << tag;
    }
    for (const char* other : {"", "<|user|>", "<tool_response>", "<|start|>", "<|end|>"}) {
        EXPECT_FALSE(is_marker(other)) << other;
    }
}

}  // namespace
}  // namespace halfbyte
