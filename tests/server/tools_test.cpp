// Reasoning and tool calls in a chat, and what must be alike on all three APIs.

#include <random>

#include "runtime/text_decoder.h"
#include "server/agents_fixture.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

TEST_F(Agents, ParallelCallsHaveTheirOwnIdsAndArguments) {
    say("plan</think>" + cat_call("p", "007") + cat_call("opt", R"({"a":{"b":1}})") +
        "<tool_call>cat</tool_call>");
    const Json choice = chat_choice(cat_tool(kChat));
    const Json& calls = choice["message"]["tool_calls"];
    EXPECT_EQ(choice["finish_reason"], "tool_calls");
    EXPECT_EQ(choice["message"]["reasoning_content"], "plan");
    EXPECT_EQ(choice["message"]["content"], nullptr);
    ASSERT_EQ(calls.size(), 3);
    EXPECT_NE(calls[0]["id"], calls[1]["id"]);
    EXPECT_EQ(calls[0]["function"], Json({{"name", "cat"}, {"arguments", R"({"p":"007"})"}}));
    EXPECT_EQ(calls[1]["function"]["arguments"], R"({"opt":{"a":{"b":1}}})");
    EXPECT_EQ(calls[2]["function"]["arguments"], "{}");
}

TEST_F(Agents, GlmsSlipsGiveTheSameAnswerAsTheCallThatWasMeant) {
    const std::string value = "ends at </arg_value> always";
    const std::string call = cat_call("p", value);
    for (const char* path : {kChat, kResponses, kMessages}) {
        const std::string fields = cat_tool(path) + R"(, "thinking": {"type": "enabled"})";
        const auto answer_to = [&](const std::string& text) {
            say(text);
            Json answer = comparable(path, ask_both_ways(path, fields));
            answer.erase("usage");
            return answer;
        };
        const Json meant = answer_to("hm</think>" + call);
        EXPECT_TRUE(mentions(meant.dump(), {value}));
        for (const std::string& slip :
             {"hm" + call, "hm" + call + "</think>",
              "hm</think><tool_call>cat<arg_key>p</arg_key>" + value + "</arg_value></tool_call>",
              "hm</think><tool_call>catp</arg_key><arg_value>" + value +
                  "</arg_value></tool_call>"}) {
            EXPECT_EQ(answer_to(slip), meant) << slip;
        }
    }
}

TEST_F(Agents, ATemplateThatPrintsNoCallsStillShowsTheEarlierOnes) {
    const TempFolder folder;
    const std::string history = R"("messages": [{"role": "user", "content": "hi"},
        {"role": "assistant", "content": null, "tool_calls": [
            {"id": "a", "function": {"name": "cat", "arguments": "{\"p\":\"é\"}"}},
            {"id": "b", "function": {"name": "cat", "arguments": ""}}]},
        {"role": "tool", "tool_call_id": "a", "content": "one"}])";
    const std::string calls =
        R"(<|tool_call|>[{"name": "cat", "arguments": {"p": "é"}}, {"name": "cat", "arguments": {}}])";

    use_template(folder.write("any-role",
                              "{# <|tool_call|> #}{{ tools or '' }}{% for m in messages %}"
                              "({{ m.role }}){{ m.content }}{% endfor %}"));
    EXPECT_EQ(prompt_of(kChat, history), "(user)hi(assistant)" + calls + "(tool)one");

    say(calls);
    const Json choice = chat_choice(cat_tool(kChat));
    EXPECT_EQ(choice["finish_reason"], "tool_calls");
    ASSERT_EQ(choice["message"]["tool_calls"].size(), 2);
    EXPECT_EQ(choice["message"]["tool_calls"][0]["function"]["arguments"], R"({"p": "é"})");

    use_template(
        folder.write("named-role",
                     "{# <|tool_call|> #}{% for m in messages %}"
                     "{{ m.content if m.role in ['assistant', 'tool_response'] }}{% endfor %}"));
    EXPECT_EQ(prompt_of(kChat, history), calls + "one");
}

TEST_F(Agents, EachChoiceNumbersItsOwnCalls) {
    say("</think><tool_call>cat</tool_call>");
    int calls = 0;
    for (Json& chunk : stream(kChat, cat_tool(kChat) + R"(, "n": 2)")) {
        for (const Json& call : chunk["choices"][0]["delta"]["tool_calls"]) {
            EXPECT_EQ(call["index"], 0);
            calls += call.contains("id") ? 1 : 0;
        }
    }
    EXPECT_EQ(calls, 2);
}

TEST_F(Agents, ACallCutByTheLimitIsNotReportedAsComplete) {
    const std::string start = "</think><tool_call>cat<arg_key>p</arg_key><arg_value>rm build/tm";
    model.executor.say(spell(start + "p</arg_value></tool_call>"));
    const auto cut = [&](const char* path, const char* field) {
        return ask_both_ways(path, fmt::format(R"({}, "{}": {}, "enable_thinking": true)",
                                               cat_tool(path), field, start.size()));
    };
    const Json choice = cut(kChat, "max_tokens")["choices"][0];
    EXPECT_EQ(choice["finish_reason"], "length");
    EXPECT_EQ(choice["message"]["tool_calls"][0]["function"]["arguments"], R"({"p":"rm build/tm)");

    const Json message = cut(kMessages, "max_tokens");
    EXPECT_EQ(message["stop_reason"], "max_tokens");
    EXPECT_EQ(message["content"][0]["input"], Json::object());

    const Json response = cut(kResponses, "max_output_tokens");
    EXPECT_EQ(response["incomplete_details"]["reason"], "max_output_tokens");
    EXPECT_EQ(response["output"][0]["status"], "incomplete");

    const Json history = Json::array({choice["message"]});
    EXPECT_TRUE(mentions(prompt_of(kChat, R"("messages": )" + history.dump()), {"rm build/tm"}));
}

TEST_F(Agents, AHistoryRendersAlikeInEveryForm) {
    const auto chat = [&](std::string_view reasoning, std::string_view result) {
        return prompt_of(kChat, fmt::format(R"({}, "messages": [
            {{"role": "system", "content": "Be brief."}}, {{"role": "user", "content": "hi"}},
            {{"role": "assistant", "{}": "plan A", "content": "On it.", "tool_calls": [
                {{"id": "a", "name": "x", "function": {{"name": "cat", "arguments": "{{\"n\": 1}}"}}}},
                {{"id": "b", "function": {{"name": "cat", "arguments": ""}}}}]}},
            {{"role": "tool", "tool_call_id": "b", "content": "second"}},
            {{"role": "tool", "tool_call_id": "a", "content": {}}}])",
                                            cat_tool(kChat), reasoning, result));
    };
    const std::string prompt = chat("reasoning_content", R"("ok 41")");
    EXPECT_TRUE(prompt.ends_with(
        "<|user|>hi<|assistant|><think>plan A</think>On it." + cat_call("n", "1") +
        "<tool_call>cat</tool_call><|observation|><tool_response>ok 41</tool_response>"
        "<tool_response>second</tool_response><|assistant|><think>"));
    EXPECT_EQ(chat("reasoning", R"([{"type": "text", "text": "ok 41"}])"), prompt);

    EXPECT_EQ(prompt_of(kMessages, cat_tool(kMessages) + R"(, "thinking": {"type": "adaptive"},
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": "hi"},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "plan A"},
            {"type": "redacted_thinking"}, {"type": "text", "text": "On it."},
            {"type": "tool_use", "id": "a", "name": "cat", "input": {"n": 1}},
            {"type": "tool_use", "id": "b", "name": "cat", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "b", "content": "second"},
            {"type": "tool_result", "tool_use_id": "a",
             "content": [{"type": "text", "text": "ok 41"}]}]}])"),
              prompt);

    EXPECT_EQ(
        prompt_of(kResponses, cat_tool(kResponses) + R"(, "instructions": "Be brief.", "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "hi"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "plan A"}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it."}]},
        {"type": "function_call", "call_id": "a", "name": "cat", "arguments": "{\"n\": 1}"},
        {"type": "function_call", "call_id": "b", "name": "cat", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "b", "output": "second"},
        {"type": "function_call_output", "call_id": "a",
         "output": [{"type": "input_text", "text": "ok 41"}]}])"),
        prompt);
}

TEST_F(Agents, AModelThatSkipsThinkingStillAnswers) {
    model.executor.say(spell("Blue."));
    EXPECT_EQ(chat_choice()["message"]["content"], "Blue.");
    const Json cut = chat_choice(R"("max_tokens": 4)")["message"];
    EXPECT_EQ(cut["reasoning_content"], "Blue");
    EXPECT_EQ(cut["content"], "");
}

TEST_F(Agents, TheParserGoesByThePromptAndNotByTheRequest) {
    say("hm</think>4");
    for (const char* off : {R"("enable_thinking": false)", R"("reasoning_effort": "none")",
                            R"("thinking": {"type": "disabled"})", R"("separate_reasoning": false)",
                            R"("chat_template_kwargs": {"enable_thinking": false})"}) {
        EXPECT_EQ(chat_choice(off)["message"]["content"], "hm</think>4") << off;
    }
    const TempFolder folder;
    use_template(folder.write("always.jinja", "{{ messages[0].content }}<think>"));
    EXPECT_EQ(chat_choice()["message"]["content"], "4");
}

TEST_F(Agents, StopStringsApplyToTheAnswerOnly) {
    say("Question: easy</think>12Qu" + cat_call("p", "Question:") + "3Question: next");
    const Json message = chat_choice(cat_tool(kChat) + R"(, "stop": ["Question:"])")["message"];
    EXPECT_EQ(message["reasoning_content"], "Question: easy");
    EXPECT_EQ(message["content"], "12Qu3");
    EXPECT_EQ(message["tool_calls"][0]["function"]["arguments"], R"({"p":"Question:"})");
}

TEST_F(Agents, ReasoningTokensAreCountedAndHaveLogprobs) {
    std::vector<TokenId> script = spell("ab?cd#!");
    script[2] = *tiny_tokenizer().find("</think>");
    model.executor.say(script);
    Json answer = ask(kChat, R"("stop": "#!", "logprobs": true)");
    EXPECT_EQ(answer["usage"]["completion_tokens_details"]["reasoning_tokens"], 3);
    EXPECT_EQ(answer["choices"][0]["logprobs"]["content"].size(), 5);

    script[1] = kEndToken;
    model.executor.say(script);
    answer = ask(kChat);
    EXPECT_EQ(answer["usage"]["completion_tokens"], 2);
    EXPECT_EQ(answer["usage"]["completion_tokens_details"]["reasoning_tokens"], 2);
}

TEST_F(Agents, CallsAreReadAsJsonIfTheTemplateWritesThemSo) {
    const TempFolder folder;
    use_template(folder.write("hermes.jinja",
                              R"(<tool_call>{"name", "arguments"} <think> {{ tools }} go:)"));
    say("<think>\nhm\n</think>\n\nOk.\n<tool_call>\n{\"name\": \"cat\", \"arguments\": {\"n\": 1}}"
        "\n</tool_call>");
    const Json message = chat_choice(cat_tool(kChat))["message"];
    EXPECT_EQ(message["content"], "Ok.");
    EXPECT_EQ(message["tool_calls"][0]["function"]["arguments"], R"({"n": 1})");
}

/// Drives an API's format with steps of any length, which no engine could be made to give.
class Splitting : public Agents, public testing::WithParamInterface<const char*> {
protected:
    /// The stream, if the steps end at `ends`, and the unstreamed body.
    std::pair<Json, Json> deliver(const std::vector<TokenId>& tokens,
                                  const std::vector<std::size_t>& ends, Finish finish) {
        const Call call = read_call(GetParam(), cat_tool(GetParam()) + R"(, "stop": "END!",
            "enable_thinking": true, "stream_options": {"include_usage": true})");
        TextDecoder decoder(tiny_tokenizer(),
                            {{}, call.request.stop_strings, true, call.request.parser});
        std::string events;
        Delta whole;
        for (std::size_t step = 0, next = 0; step < ends.size(); ++step) {
            Update update{.finish = step + 1 == ends.size() ? std::optional(finish) : std::nullopt};
            for (; next < ends[step]; ++next) {
                update.tokens.push_back({tokens[next]});
            }
            if (const std::optional<Delta> delta = decoder.push(std::move(update))) {
                events += call.format->events(*delta).take_all();
                whole.append(*delta);
            }
        }
        const Usage usage{std::ssize(call.request.prompts[0]), 0, whole.generated,
                          whole.reasoning_tokens};
        events += call.format->closing_events(usage).take_all();
        return {
            fold_stream(GetParam(), events),
            comparable(GetParam(), Json::parse(call.format->body({&whole, 1}, usage).take_all()))};
    }
};

TEST_P(Splitting, StreamedEqualsUnstreamedAtEveryBoundary) {
    for (const std::string& text :
         {"é<</think>\nA 🦀\n" + cat_call("p", "\t\"é<") + cat_call("opt", R"({"a":{"b":1}})"),
          std::string("</think><tool_call>cat</tool_call>a EN <tool_call> b c END! d"),
          std::string("Blue <tool_call>cat</tool_call>")}) {
        const std::vector<TokenId> bytes = spell(text);
        const Json expected = deliver(bytes, {bytes.size()}, Finish::stop).second;
        for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
            ASSERT_EQ(deliver(bytes, {cut, bytes.size()}, Finish::stop).first, expected) << cut;

            const auto [streamed, whole] = deliver(bytes, {cut / 2, cut}, Finish::length);
            ASSERT_EQ(streamed, whole) << "ended at " << cut;
        }
    }
}

TEST_P(Splitting, StreamedEqualsUnstreamedForRandomOutputsAndSteps) {
    const std::vector<std::string> words = {"</think>",
                                            "<tool_call>cat",
                                            "</tool_call>",
                                            " é",
                                            "\n",
                                            "<arg_key>p</arg_key><arg_value>",
                                            "<arg_key>opt</arg_key><arg_value>{\"",
                                            "</arg_value>",
                                            "END",
                                            "!",
                                            "<",
                                            cat_call("n", "3")};
    std::mt19937 random(11);
    for (int round = 0; round < 60; ++round) {
        std::string text;
        for (int word = 0; word < 10; ++word) {
            text += words[random() % words.size()];
        }
        const std::vector<TokenId> tokens = tiny_tokenizer().encode(text, false);
        std::vector<std::size_t> ends = {0};
        while (ends.back() < tokens.size()) {
            ends.push_back(std::min<std::size_t>(tokens.size(), ends.back() + 1 + random() % 6));
        }
        const Finish finish = round % 3 == 0 ? Finish::length : Finish::stop;
        ASSERT_EQ(deliver(tokens, ends, finish).first,
                  deliver(tokens, {tokens.size()}, finish).second)
            << text;
    }
}

INSTANTIATE_TEST_SUITE_P(Apis, Splitting, testing::Values(kChat, kMessages, kResponses));

}  // namespace
}  // namespace halfbyte
