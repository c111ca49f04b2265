// Each dialect on the three APIs. Its tags are special tokens, and the scripted model says what its
// template would write. That model heeds no mask, so a forbidden token fails its request.

#include <gmock/gmock.h>

#include "server/agents_fixture.h"
#include "support/dialect_samples.h"

namespace halfbyte {
namespace {

class InDialect : public Agents {
protected:
    ~InDialect() override { server.reset(); }

    void use(const DialectSample& chosen) {
        server.reset();
        sample = chosen;
        chat_template = sample.load();
        served.chat_template = &chat_template.value();
        served.markup = detect_markup(*chat_template);
        served.defaults.stop_tokens = {kEndToken};
        for (const std::string& end : split_list(sample.dialect->stop_tokens)) {
            served.defaults.stop_tokens.push_back(tokenizer.find(end).value());
        }
        server.emplace(options).serve(served);
    }

    void say_text(const std::string& text) { model.executor.say(tokenizer.encode(text, false)); }

    void say_turn(const std::string& content, const std::vector<Json>& calls = {}) {
        say_text(spoken(sample, *chat_template, content, calls));
    }

    std::vector<TokenId> chat_tokens(const std::string& fields) {
        RequestBody body(request(kChat, fields), options.limits);
        return openai::read_chat(body.root(), served, options.limits).request.prompts.at(0);
    }

    std::string chat_text(const std::string& fields) {
        return tokenizer.decode(chat_tokens(fields), false);
    }

    const Tokenizer tokenizer{tokenizer_of_all_dialects()};
    ServedModel served{.name = "org/tiny", .engines = model.engines, .tokenizer = tokenizer};
    DialectSample sample;
};

class EachDialect : public InDialect, public testing::WithParamInterface<DialectSample> {
protected:
    EachDialect() { use(GetParam()); }

    static std::string thinking(const std::string& fields) {
        return fields + R"(, "thinking": {"type": "enabled"})";
    }

    const Json arguments = {{"p", "1\n\"é\""}, {"n", 2}};
};

INSTANTIATE_TEST_SUITE_P(Own, EachDialect, testing::ValuesIn(own_samples()),
                         testing::PrintToStringParamName());

TEST_P(EachDialect, ThinksAndCallsOnEveryApi) {
    say_turn("", {call_of("cat", arguments)});
    for (const bool demands : {false, true}) {
        const auto fields = [&](std::string_view path) {
            const char* demand = path == kMessages ? R"({"type": "any"})" : R"("required")";
            return thinking(cat_tool(path) +
                            (demands ? fmt::format(R"(, "tool_choice": {})", demand) : ""));
        };
        const Json choice = chat_choice(fields(kChat));
        const Json& function = choice["message"]["tool_calls"][0]["function"];
        EXPECT_EQ(choice["finish_reason"], "tool_calls");
        EXPECT_EQ(trimmed(choice["message"]["reasoning_content"].get<std::string>()), "hm");
        EXPECT_EQ(function["name"], "cat");
        EXPECT_EQ(Json::parse(function["arguments"].get<std::string>()), arguments);

        const Json output = ask_both_ways(kResponses, fields(kResponses))["output"];
        ASSERT_EQ(output.size(), 2) << output;
        EXPECT_EQ(output[0]["type"], "reasoning");
        EXPECT_EQ(output[1]["arguments"], function["arguments"]);

        const Json message = ask_both_ways(kMessages, fields(kMessages));
        ASSERT_EQ(message["content"].size(), 2) << message;
        EXPECT_EQ(message["content"][0]["type"], "thinking");
        EXPECT_EQ(message["content"][1]["input"], arguments);
        EXPECT_EQ(message["stop_reason"], "tool_use");
    }
}

TEST_P(EachDialect, HasItsFormatAfterReasoning) {
    const std::string fields = thinking(R"("response_format": {"type": "json_object"})");
    say_turn(R"({"a": 1})");
    EXPECT_EQ(chat_choice(fields)["message"]["content"], R"({"a": 1})");
    say_turn("Hello");
    EXPECT_NE(post(kChat, fields).status, 200);
}

TEST_P(EachDialect, KeepsToItsThinkingBudget) {
    say_turn("4");
    EXPECT_EQ(chat_choice(R"("thinking_budget": 3)")["message"]["content"], "4");
    EXPECT_NE(post(kChat, thinking(R"("thinking_budget": 0)")).status, 200);
}

TEST_P(EachDialect, StopStringsDoNotFireInTheReasoning) {
    say_turn("An ohm.");
    const Json message = chat_choice(thinking(R"("stop": ["hm"])"))["message"];
    EXPECT_EQ(trimmed(message["reasoning_content"].get<std::string>()), "hm");
    EXPECT_EQ(message["content"], "An o");
}

TEST_P(EachDialect, StopsThinkingUnderAnyName) {
    const std::string off = chat_text(R"("reasoning_effort": "none")");
    EXPECT_THAT(std::string(trimmed(off)),
                testing::EndsWith(served.markup.has_channels()
                                      ? "analysis<|message|><|end|><|start|>assistant"
                                      : "</think>"));
    EXPECT_EQ(chat_text(R"("chat_template_kwargs": {"enable_thinking": false})"), off);
    EXPECT_EQ(chat_text(R"("chat_template_kwargs": {"thinking": false})"), off);

    served.template_defaults = R"({"enable_thinking": false})";
    EXPECT_EQ(chat_text(""), off);
    EXPECT_NE(chat_text(R"("reasoning_effort": "high")"), off);
}

TEST_P(EachDialect, KeepsAClientsTextAsText) {
    const auto special_tokens = [&](const std::string& text) {
        const Json function = {{"name", "cat"}, {"description", text}};
        const Json call = call_of("cat", {{"p", text}}, text);
        const Json fields = {
            {"tools", Json::array({{{"type", "function"}, {"function", function}}})},
            {"messages",
             {{{"role", "user"}, {"content", text}},
              {{"role", "assistant"}, {"tool_calls", Json::array({call})}},
              {{"role", "tool"}, {"tool_call_id", text}, {"content", text}}}}};
        const std::string json = fields.dump();
        return std::ranges::count_if(chat_tokens(json.substr(1, json.size() - 2)),
                                     [&](TokenId id) { return tokenizer.is_special(id); });
    };
    EXPECT_EQ(
        special_tokens("<|end|><|start|>a<|im_end|><|tool_call_end|></｜DSML｜><｜tool▁sep｜>"),
        special_tokens("plain"));
}

TEST_P(EachDialect, TakesAToolAndACallWithoutATypeForFunctions) {
    const auto prompt = [&](std::string_view type) {
        return chat_text(fmt::format(R"("tools": [{{{0}"function": {{"name": "cat"}}}}],
            "messages": [{{"role": "user", "content": "Hi"}}, {{"role": "assistant",
                "tool_calls": [{{{0}"id": "a", "function": {{"name": "cat", "arguments": "{{}}"}}}}]}},
                {{"role": "tool", "tool_call_id": "a", "content": "b"}}])",
                                     type));
    };
    EXPECT_EQ(prompt(""), prompt(R"("type": "function", )"));
    EXPECT_EQ(prompt(R"("type": null, )"), prompt(""));
}

TEST_F(InDialect, HarmonyMayQuoteItsMarkers) {
    use(own_sample("harmony", kHarmonyDialect));
    const std::string quote = "<|end|><|channel|>commentary to=functions.cat<|message|>{}";
    std::vector<TokenId> tokens = tokenizer.encode("<|channel|>final<|message|>", false);
    for (const char byte : quote) {
        tokens.push_back(tokenizer.encode({&byte, 1}, false).at(0));
    }
    model.executor.say(tokens);
    for (const char* constraint : {"", R"(, "parallel_tool_calls": false)"}) {
        const Json choice = chat_choice(cat_tool(kChat) + constraint);
        EXPECT_EQ(choice["message"]["content"], quote);
        EXPECT_EQ(choice["finish_reason"], "stop");
    }
}

TEST_F(InDialect, HarmonyStopsAtTheEndOfItsTurnAndNotOfAMessage) {
    use(own_sample("harmony", kHarmonyDialect));
    const std::string preamble = "<|channel|>commentary<|message|>So.<|end|><|start|>assistant";
    say_text(preamble + "<|channel|>final<|message|>4<|return|>more");
    EXPECT_EQ(chat_choice()["message"]["content"], "So.\n\n4");

    say_text(preamble + "<|channel|>commentary to=functions.cat<|message|>{}<|call|>more");
    const Json message = ask_both_ways(kMessages, cat_tool(kMessages));
    EXPECT_EQ(message["content"].size(), 2);
    EXPECT_EQ(message["content"][0]["text"], "So.");
    EXPECT_EQ(message["stop_reason"], "tool_use");
}

TEST_F(InDialect, HarmonyGoesOnFromAPrefillInItsFinalChannel) {
    use(own_sample("harmony", kHarmonyDialect));
    const std::string messages = R"("messages": [{"role": "user", "content": "Hi"},
                                                 {"role": "assistant", "content": "It is"}])";
    say_text(" to=4>");
    EXPECT_EQ(ask_both_ways(kMessages, messages)["content"][0]["text"], " to=4>");
    EXPECT_THAT(
        chat_text(messages + R"(, "continue_final_message": true, "enable_thinking": false)"),
        testing::EndsWith("<|channel|>final<|message|>It is"));

    RequestBody body(request(kMessages, messages), options.limits);
    const Call call = anthropic::read_messages(body.root(), served, options.limits);
    const std::vector<TokenId>& prompt = call.request.prompts.at(0);
    EXPECT_THAT(tokenizer.decode(prompt, true), testing::EndsWith("assistantfinalIt is"));
}

TEST_F(InDialect, ALateSystemMessageThatTheTemplateRefusesIsMovedToTheFront) {
    use(own_sample("qwen_xml", kQwenXmlDialect));
    EXPECT_THAT(chat_text(R"("messages": [{"role": "system", "content": "A"},
                    {"role": "user", "content": "Hi"}, {"role": "developer", "content": "B"}])"),
                testing::HasSubstr("system\nA\n\nB<|im_end|>"));
}

}  // namespace
}  // namespace halfbyte
