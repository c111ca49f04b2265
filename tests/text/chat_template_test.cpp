#include "text/chat_template.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <array>
#include <ctime>
#include <thread>

#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

const std::filesystem::path kModel = "tests/fixtures/models/glm-bf16";
const std::filesystem::path kRealTemplates = "../shared/data/templates";

std::string render(const TempFolder& folder, const char* variables = "{}") {
    return ChatTemplate::load(folder.path()).value().render(Json::parse(variables));
}

TEST(ChatTemplate, PrefersSourcesInTransformersOrder) {
    const TempFolder folder;
    EXPECT_FALSE(ChatTemplate::load(folder.path()));
    folder.write("tokenizer_config.json", R"({"chat_template": null})");
    EXPECT_FALSE(ChatTemplate::load(folder.path()));

    folder.write("chat_template.json", R"({"chat_template": "legacy"})");
    EXPECT_EQ(render(folder), "legacy");
    folder.write("tokenizer_config.json", R"({"chat_template": "config", "eos_token": "<e>"})");
    EXPECT_EQ(render(folder), "config");
    folder.write("chat_template.jinja", "file");
    EXPECT_EQ(render(folder), "file");
    folder.write("additional_chat_templates/tool_use.jinja", "tools");
    EXPECT_EQ(render(folder, R"({"tools": []})"), "tools");

    folder.write("chat_template.jinja", "{% broken");
    const auto given = ChatTemplate::load(folder.path(), folder.write("mine.jinja",
                                                                      "\xEF\xBB\xBF"
                                                                      "a\r\n{{ eos_token }}\r\n"));
    EXPECT_EQ(given.value().render({{"tools", Json::array()}}), "a\n<e>");
    EXPECT_EQ(given.value().source(), "a\r\n{{ eos_token }}\r\n");
}

TEST(ChatTemplate, ChoosesAmongNamedTemplates) {
    const TempFolder folder;
    folder.write("tokenizer_config.json", R"({"chat_template": [
        {"name": "rag", "template": "{% include 'unused' %}"},
        {"name": "tool_use", "template": "with"},
        {"name": "default", "template": "without"}]})");
    EXPECT_EQ(render(folder), "without");
    EXPECT_EQ(render(folder, R"({"tools": null})"), "without");
    EXPECT_EQ(render(folder, R"({"tools": []})"), "with");
    EXPECT_EQ(ChatTemplate::load(folder.path()).value().source(true), "with");

    folder.write("tokenizer_config.json", R"({"chat_template": {"default": "only"}})");
    EXPECT_EQ(render(folder, R"({"tools": []})"), "only");
}

TEST(ChatTemplate, ProvidesSpecialTokensAndDefaults) {
    const TempFolder folder;
    folder.write("chat_template.jinja",
                 "{{ bos_token }} {{ eos_token }} {{ pad_token is defined }} {{ image_token }} "
                 "{{ add_bos_token is defined }} {{ [tools, documents, add_generation_prompt] }}");
    Json config = Json::parse(R"({
        "bos_token": {"__type": "AddedToken", "content": "<b>"}, "eos_token": "<e>",
        "pad_token": null, "add_bos_token": true, "extra_special_tokens": {"image_token": "<i>"}})");
    folder.write("tokenizer_config.json", config.dump());
    EXPECT_EQ(render(folder), "<b> <e> False <i> False [None, None, False]");
    EXPECT_EQ(render(folder, R"({"bos_token": "", "add_generation_prompt": true})"),
              " <e> False <i> False [None, None, True]");

    folder.write("special_tokens_map.json", R"({"eos_token": {"content": "<old>"}})");
    EXPECT_TRUE(render(folder).starts_with("<b> <old> "));
    config["added_tokens_decoder"] = Json::object();
    folder.write("tokenizer_config.json", config.dump());
    EXPECT_TRUE(render(folder).starts_with("<b> <e> "));
}

TEST(ChatTemplate, ShowsMessagesAsTransformersDoes) {
    const TempFolder folder;
    folder.write("chat_template.jinja", "{{ messages | tojson }}");
    EXPECT_EQ(render(folder, R"({"messages": [{"a": null, "b": [null]},
        {"a": 1, "reasoning": "r", "thinking": null}, {"reasoning_content": "", "thinking": "t"}]})"),
              R"([{"b": [null]}, )"
              R"({"thinking": "r", "a": 1, "reasoning": "r", "reasoning_content": "r"}, )"
              R"({"thinking": "t", "reasoning_content": ""}])");
}

TEST(ChatTemplate, ErrorsNameTheFile) {
    const auto error_with = [](const char* file, const char* content, const char* cause) {
        const TempFolder folder;
        if (std::string_view(file) == "special_tokens_map.json") {
            folder.write("chat_template.jinja", "It is read only for a template.");
        }
        folder.write(file, content);
        return fails_with([&] { render(folder); }, {file, cause});
    };
    EXPECT_TRUE(error_with("chat_template.jinja", "\n{% if %}", "line 2"));
    EXPECT_TRUE(error_with("chat_template.jinja", "{{ raise_exception('No.') }}", "line 1: No."));
    EXPECT_TRUE(error_with("chat_template.jinja", "version https://git-lfs.github.com", "LFS"));
    EXPECT_TRUE(error_with("chat_template.json", "[]", "not a JSON object"));
    EXPECT_TRUE(error_with("special_tokens_map.json", "{", "not valid JSON"));
    EXPECT_TRUE(error_with("tokenizer_config.json", R"({"chat_template": "{{"})", "line 1"));
    EXPECT_TRUE(error_with("tokenizer_config.json", R"({"chat_template": 3})", "'default'"));
    EXPECT_TRUE(error_with("tokenizer_config.json", R"({"chat_template": [1]})", "'default'"));
    EXPECT_TRUE(error_with("tokenizer_config.json", R"({"chat_template": {"default": 1}})",
                           "not a string"));
    EXPECT_TRUE(fails_with([] { ChatTemplate::load(kModel, "absent.jinja"); }, {"absent.jinja"}));
}

TEST(ChatTemplate, TakesOddVariables) {
    const TempFolder folder;
    folder.write("chat_template.jinja", "{{ a[::-1] }}");
    const ChatTemplate chat = ChatTemplate::load(folder.path()).value();
    EXPECT_EQ(chat.render({{"a", "b\xE9"}}), "\uFFFDb");

    const Json deep = Json::parse(std::string(300, '[') + std::string(300, ']'));
    EXPECT_TRUE(fails_with([&] { chat.render({{"a", deep}}); }, {"variables", "200 levels"}));
}

TEST(ChatTemplate, ThreadsDoNotDisturbEachOther) {
    const TempFolder folder;
    folder.write("chat_template.jinja",
                 "{% set ns = namespace(s='<') %}{% for i in range(500) %}"
                 "{% set ns.s = ns.s + letter %}{% endfor %}{{ ns.s }}");
    const ChatTemplate chat = ChatTemplate::load(folder.path()).value();
    std::vector<std::jthread> threads;
    for (const char letter : {'a', 'b', 'c', 'd'}) {
        threads.emplace_back([&chat, letter] {
            for (int round = 0; round < 10; ++round) {
                EXPECT_EQ(chat.render({{"letter", std::string(1, letter)}}),
                          '<' + std::string(500, letter));
            }
        });
    }
}

class RealTemplates : public testing::Test {
protected:
    void SetUp() override {
        if (!std::filesystem::is_directory(kRealTemplates)) {
            GTEST_SKIP() << kRealTemplates
                         << " is absent: models' own templates are not ours to ship";
        }
    }
};

/// 32-bit FNV-1a.
std::string digest(std::string_view text) {
    std::uint32_t state = 0x811C9DC5;
    for (const unsigned char byte : text) {
        state = (state ^ byte) * 0x01000193;
    }
    return fmt::format("{:08x}", state);
}

std::string today() {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::array<char, 16> date{};
    return {date.data(), std::strftime(date.data(), date.size(), "%F", localtime_r(&now, &local))};
}

/// The prompt, with any date of today masked as in the recording.
std::string undated_prompt(const ChatTemplate& chat, const Json& variables) {
    const std::string before = today();
    std::string prompt = chat.render(variables);
    for (const std::string& date : {before, today()}) {
        if (const std::size_t at = prompt.find(date); at != std::string::npos) {
            prompt.replace(at, date.size(), "TODAY");
        }
    }
    return prompt;
}

void expect_digest(const ChatTemplate& chat, const Json& variables, const std::string& expected) {
    try {
        const std::string prompt = undated_prompt(chat, variables);
        EXPECT_EQ(digest(prompt), expected) << variables.dump() << "\n" << prompt;
    } catch (const Error& error) {
        EXPECT_EQ("error", expected) << variables.dump() << "\n" << error.what();
    }
}

void expect_digests(const std::filesystem::path& folder, const std::string& digests) {
    const Json cases = read_json_file("tests/fixtures/templates/conversations.json");
    const Json recorded = read_json_file("tests/fixtures/templates/" + digests);
    ASSERT_FALSE(recorded["templates"].empty());

    for (const Json& expected : recorded["templates"]) {
        const std::string file = expected["file"];
        SCOPED_TRACE(file);
        const ChatTemplate chat = ChatTemplate::load(kModel, folder / file).value();
        ASSERT_EQ(digest(chat.source()), expected["source"].get<std::string>())
            << "the template has changed: run tools/make_template_fixtures.py";
        std::size_t index = 0;
        for (const char* list : {"chats", "switched"}) {
            for (const Json& conversation : cases[list]) {
                for (Json variables : conversation.value("options", cases["options"])) {
                    variables["messages"] = conversation["messages"];
                    expect_digest(chat, variables, expected["outputs"].at(index++));
                }
            }
        }
        EXPECT_EQ(index, expected["outputs"].size());
    }
}

void expect_room_for_the_longest_conversation(const std::filesystem::path& file) {
    constexpr std::size_t kMessages = 20'000;
    const std::string content(200, 'a');
    const std::array roles = {"system", "user", "assistant", "user"};
    Json variables = {{"messages", Json::array()}};
    for (std::size_t index = 0; index < kMessages; ++index) {
        variables["messages"].push_back({{"role", roles[index % 4]}, {"content", content}});
    }
    const ChatTemplate chat = ChatTemplate::load(kModel, file).value();
    EXPECT_GT(chat.render(variables).size(), kMessages * content.size()) << file;
}

TEST(OwnTemplates, AgreeWithTransformers) {
    expect_digests(".", "own_digests.json");
}

TEST(OwnTemplates, RenderTheLongestConversationWithinTheLimits) {
    expect_room_for_the_longest_conversation("models/tiny-glm/chat_template.jinja");
}

TEST_F(RealTemplates, AgreeWithTransformers) {
    expect_digests(kRealTemplates, "digests.json");
}

TEST_F(RealTemplates, RenderTheLongestConversationWithinTheLimits) {
    for (const char* file :
         {"GLM-5.2.jinja", "Qwen-Qwen3-0.6B.jinja", "deepseek-ai-DeepSeek-V3.2.jinja"}) {
        expect_room_for_the_longest_conversation(kRealTemplates / file);
    }
}

}  // namespace
}  // namespace halfbyte
