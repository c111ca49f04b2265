#pragma once

// A chat template of each dialect, and what a model that was trained on it would write.

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/strings.h"
#include "support/temp_folder.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"

namespace halfbyte {

inline constexpr const char* kPublishedTemplates = "../shared/data/templates/";

struct DialectSample {
    std::string name;
    const Dialect* dialect = nullptr;
    std::string file;           // without one, the template is built in
    std::string config = "{}";  // which then chooses it
    bool thinks = true;         // before a call

    /// Nothing if its file is absent.
    std::optional<ChatTemplate> load() const {
        if (!file.empty() && !std::filesystem::exists(file)) {
            return std::nullopt;
        }
        const TempFolder folder;
        folder.write("config.json", config);
        folder.write("tokenizer_config.json", R"({"bos_token": "<｜begin▁of▁sentence｜>"})");
        return ChatTemplate::load(folder.path(), file);
    }
};

inline void PrintTo(const DialectSample& sample, std::ostream* out) {
    *out << sample.name;
}

inline DialectSample own_sample(const std::string& name, const Dialect& dialect) {
    return {name, &dialect, "tests/fixtures/dialects/" + name + ".jinja"};
}

inline DialectSample built_in_sample(const std::string& type, const Dialect& dialect) {
    return {type, &dialect, "", Json{{"model_type", type}}.dump()};
}

inline DialectSample published_sample(std::string name, const Dialect& dialect,
                                      bool thinks = true) {
    const std::string file = kPublishedTemplates + name + ".jinja";
    std::ranges::replace_if(name, [](char byte) { return byte == '-' || byte == '.'; }, '_');
    return {name, &dialect, file, "{}", thinks};
}

inline std::vector<DialectSample> own_samples() {
    return {own_sample("qwen_xml", kQwenXmlDialect),
            own_sample("deepseek_v31", kDeepseekV31Dialect),
            built_in_sample("deepseek_v32", kDeepseekV32Dialect),
            built_in_sample("deepseek_v4", kDeepseekV4Dialect),
            own_sample("harmony", kHarmonyDialect),
            own_sample("kimi", kKimiDialect)};
}

inline std::vector<DialectSample> published_samples() {
    return {published_sample("GLM-5.3", kGlmDialect),
            published_sample("GLM-5.3-Flash", kGlmDialect),
            published_sample("Qwen3-Coder", kQwenXmlDialect, false),
            published_sample("Qwen3.5", kQwenXmlDialect),
            published_sample("Qwen3.6", kQwenXmlDialect),
            published_sample("Qwen3.8", kQwenXmlDialect),
            published_sample("deepseek-ai-DeepSeek-V3.1", kDeepseekV31Dialect, false),
            published_sample("deepseek-ai-DeepSeek-V3.2", kDeepseekV32Dialect),
            published_sample("deepseek-ai-DeepSeek-V4", kDeepseekV4Dialect),
            published_sample("deepseek-ai-DeepSeek-V4-Flash-0731", kDeepseekV4Dialect),
            published_sample("openai-gpt-oss-120b", kHarmonyDialect),
            published_sample("moonshotai-Kimi-K2.5", kKimiDialect)};
}

/// The tiny GLM's tokenizer, with the tags of the other dialects as special tokens.
inline const std::filesystem::path& tokenizer_of_all_dialects() {
    static const TempFolder folder;
    if (std::filesystem::is_empty(folder.path())) {
        Json tokenizer = read_json_file("tests/fixtures/models/glm-bf16/tokenizer.json");
        Json& added = tokenizer["added_tokens"];
        for (const std::string& content : split_list(
                 "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|call|> <|return|> "
                 "<|tool_calls_section_begin|> <|tool_call_begin|> <|tool_call_argument_begin|> "
                 "<|tool_call_end|> <|tool_calls_section_end|> <|im_end|> <｜tool▁calls▁begin｜> "
                 "<｜tool▁call▁begin｜> <｜tool▁sep｜> <｜tool▁call▁end｜> <｜tool▁calls▁end｜> "
                 "<｜end▁of▁sentence｜> ｜DSML｜",
                 ' ')) {
            Json token = added.back();
            token.update(
                {{"id", token["id"].get<int>() + 1}, {"content", content}, {"special", true}});
            added.push_back(token);
        }
        folder.write("tokenizer.json", tokenizer.dump());
    }
    return folder.path();
}

inline Json call_of(const std::string& name, Json arguments, const std::string& id = "call_1") {
    return {{"id", id},
            {"type", "function"},
            {"function", {{"name", name}, {"arguments", std::move(arguments)}}}};
}

/// All that the template writes of an assistant's message after the prompt, less its end token. Its
/// reasoning is "hm".
inline std::string spoken(const DialectSample& sample, const ChatTemplate& chat_template,
                          const std::string& content, const std::vector<Json>& calls = {}) {
    Json message = {{"role", "assistant"}, {"content", content}};
    if (sample.thinks) {
        message["reasoning_content"] = "hm";
    }
    if (!calls.empty()) {
        message["tool_calls"] = calls;
    }
    const auto render = [&](const std::vector<Json>& messages) {
        Json variables = {{"messages", messages},
                          {"add_generation_prompt", messages.size() == 1},
                          {"thinking", sample.thinks}};
        fit_to_dialect(variables, chat_template);
        return chat_template.render(variables);
    };
    const Json question = {{"role", "user"}, {"content", "Hi"}};
    const std::string prompt = render({question});
    std::string text = render({question, message});
    EXPECT_TRUE(text.starts_with(prompt)) << prompt << "\ndoes not begin\n" << text;

    text = text.substr(prompt.size(), text.find_last_not_of('\n') + 1 - prompt.size());
    for (const std::string& end : split_list(sample.dialect->stop_tokens)) {
        text.resize(text.size() - (text.ends_with(end) ? end.size() : 0));
    }
    return text;
}

}  // namespace halfbyte
