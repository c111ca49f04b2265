#include "server/api_fixture.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

Json parse(std::string_view text) {
    return Json::parse(text);
}

/// Folds a chunk's choice into the whole, as a client does: strings and lists grow.
void accumulate(Json& whole, const Json& part) {
    if (part.is_object()) {
        for (const auto& [key, value] : part.items()) {
            accumulate(whole[key == "delta" ? "message" : key], value);
        }
    } else if (whole.is_string() && part.is_string()) {
        whole = whole.get<std::string>() + part.get<std::string>();
    } else if (whole.is_array() && part.is_array()) {
        whole.insert(whole.end(), part.begin(), part.end());
    } else if (!part.is_null()) {
        whole = part;
    }
}

TEST_F(Api, AChatHasOpenAisShapeAndCountsTheEndToken) {
    model.executor.say(spell("Yes"));
    Json answer = ask(kChat, R"("model": "any name at all", "max_tokens": null, "store": true)");
    EXPECT_TRUE(answer["id"].get<std::string>().starts_with("chatcmpl-"));
    EXPECT_EQ(answer["object"], "chat.completion");
    EXPECT_EQ(answer["model"], "org/tiny");
    EXPECT_EQ(answer["choices"], parse(R"([{"index": 0,
        "message": {"role": "assistant", "content": "Yes"},
        "logprobs": null, "finish_reason": "stop"}])"));
    EXPECT_EQ(answer["usage"], parse(R"({"prompt_tokens": 6, "completion_tokens": 4,
        "total_tokens": 10, "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 0}})"));
    EXPECT_EQ(ask(kChat)["usage"]["prompt_tokens_details"]["cached_tokens"], 4);
}

TEST_F(Api, OutputLengthsHaveTheirDefaults) {
    model.executor.say(spell(std::string(40, 'x')));
    EXPECT_EQ(ask(kCompletions)["usage"]["completion_tokens"], 16);
    EXPECT_EQ(ask(kChat)["usage"]["completion_tokens"], 41);
    Json answer = ask(kChat, R"("max_tokens": 9, "max_completion_tokens": 2)");
    EXPECT_EQ(answer["choices"][0]["message"]["content"], "xx");
    EXPECT_EQ(answer["choices"][0]["finish_reason"], "length");
}

TEST_F(Api, StreamedEqualsUnstreamedWithAStopStringAtEverySplit) {
    const std::vector<std::string> letters{"a", "é", " the", "🦀", "#", "!", "z"};
    model.executor.say(tiny_tokenizer().encode("aé the🦀#!z", false));
    std::string before;
    for (std::size_t i = 0; i + 1 < letters.size(); before += letters[i++]) {
        for (const bool chat : {false, true}) {
            const std::string fields = fmt::format(
                R"("stop": ["{}{}", "aé?"], "n": 2, "stream_options": {{"include_usage": true}}, {})",
                letters[i], letters[i + 1],
                chat ? R"("logprobs": true, "top_logprobs": 2)" : R"("logprobs": 2, "echo": true)");
            const char* path = chat ? kChat : kCompletions;
            Json whole = ask(path, fields);
            Json chunks = stream(path, fields);
            Json choices = Json::array();
            for (const Json& chunk : chunks) {
                for (const Json& choice : chunk["choices"]) {
                    accumulate(choices[choice["index"].get<int>()], choice);
                }
            }
            EXPECT_EQ(Json::diff(choices, whole["choices"]), Json::array()) << fields;
            EXPECT_EQ(chunks.back()["usage"]["total_tokens"], whole["usage"]["total_tokens"]);
            EXPECT_EQ(chat ? choices[1]["message"]["content"] : choices[1]["text"],
                      (chat ? "" : "\"#$") + before);
        }
    }
}

TEST_F(Api, ACharacterSplitOverTokensArrivesWhole) {
    model.executor.say(spell("🦀"));
    for (Json& chunk : stream(kCompletions)) {
        const Json& text = chunk["choices"][0]["text"];
        EXPECT_TRUE(text == "🦀" || text == Json("")) << text;
    }
    EXPECT_EQ(ask(kCompletions)["choices"][0]["text"], "🦀");

    Json cut = ask(kCompletions, R"("max_tokens": 1, "logprobs": 0)")["choices"][0];
    EXPECT_EQ(cut["text"], "\uFFFD");
    EXPECT_EQ(cut["logprobs"]["tokens"][0], R"(bytes:\xf0)");
    cut = ask(kChat, R"("max_tokens": 1, "logprobs": true)")["choices"][0];
    EXPECT_EQ(cut["message"]["content"], "\uFFFD");
    EXPECT_EQ(cut["logprobs"]["content"][0]["bytes"], parse("[240]"));
}

TEST_F(Api, AUsageChunkComesOnlyWhenAskedFor) {
    for (const Json& chunk : stream(kCompletions)) {
        EXPECT_EQ(chunk["choices"].size(), 1);
        EXPECT_FALSE(chunk.contains("usage"));
    }
    Json chunks = stream(kChat, R"("stream_options": {"include_usage": true})");
    EXPECT_EQ(chunks[0]["object"], "chat.completion.chunk");
    EXPECT_EQ(chunks[0]["choices"][0]["delta"]["role"], "assistant");
    EXPECT_EQ(chunks.back()["choices"], Json::array());
    EXPECT_EQ(chunks.back()["usage"]["completion_tokens"], 1);
}

TEST_F(Api, EndTokensAndSpecialTokensObeyTheirFields) {
    const TokenId a = spell("a")[0];
    model.executor.say({kSpecialToken, kUnusedId, kEndToken, a, a});
    const auto text = [&](const std::string& fields) {
        return ask(kCompletions, fields + R"(, "max_tokens": 5)")["choices"][0]["text"];
    };
    EXPECT_EQ(text(R"("skip_special_tokens": false)"), "<sop>");
    EXPECT_EQ(text(R"("ignore_eos": true)"), "aa");
    EXPECT_EQ(text(fmt::format(R"("ignore_eos": true, "skip_special_tokens": false,
                                  "stop_token_ids": [{}])",
                               a)),
              "<sop><|endoftext|>");
}

TEST_F(Api, BatchedPromptsAreIndexedPromptByPrompt) {
    model.executor.say(spell("."));
    Json answer =
        ask(kCompletions, R"("prompt": ["xy", [64]], "n": 2, "best_of": 1, "echo": true)");
    const std::vector<std::string> texts{"xy.", "xy.", "a.", "a."};
    ASSERT_EQ(answer["choices"].size(), 4);
    std::multiset<int> choices;
    for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(answer["choices"][i]["index"], i);
        EXPECT_EQ(answer["choices"][i]["text"], texts[i]);
        choices.insert(model.executor.samplings()[i].choice);
    }
    EXPECT_EQ(choices, (std::multiset{0, 0, 1, 1}));
    EXPECT_EQ(answer["usage"]["prompt_tokens"], 3);
    EXPECT_EQ(answer["usage"]["completion_tokens"], 8);
}

TEST_F(Api, EchoScoresEveryPromptTokenAsAFloat) {
    const Json prompt = std::vector<TokenId>(100, kUnusedId);
    const std::string fields =
        R"("echo": true, "logprobs": 3, "max_tokens": 1, "prompt": )" + prompt.dump();
    Json logprobs = ask(kCompletions, fields)["choices"][0]["logprobs"];
    EXPECT_EQ(ask(kCompletions, fields)["choices"][0]["logprobs"], logprobs);

    ASSERT_EQ(logprobs["token_logprobs"].size(), 101);
    EXPECT_TRUE(logprobs["token_logprobs"][0].is_null() && logprobs["top_logprobs"][0].is_null());
    for (int i = 1; i <= 100; ++i) {
        const Json& top = logprobs["top_logprobs"][i];
        EXPECT_EQ(logprobs["token_logprobs"][i].get<float>(), ScriptedExecutor::logprob_at(i));
        EXPECT_EQ(logprobs["token_logprobs"][i], *std::max_element(top.begin(), top.end()));
    }
}

TEST_F(Api, TextOffsetsCountCharacters) {
    model.executor.say(spell("xy"));
    const std::string fields = R"("prompt": "é<sop> the", "echo": true, "logprobs": 0)";
    Json choice = ask(kCompletions, fields)["choices"][0];
    EXPECT_EQ(choice["text"], "é<sop> thexy");
    EXPECT_EQ(choice["logprobs"]["text_offset"], parse("[0, 1, 6, 10, 11, 12]"));

    choice = ask(kCompletions, fields + R"(, "max_tokens": 0)")["choices"][0];
    EXPECT_EQ(choice["logprobs"]["tokens"], parse(R"(["é", "<sop>", " the"])"));
    EXPECT_EQ(choice["finish_reason"], "length");
}

TEST_F(Api, SamplingFieldsReachTheModel) {
    ask(kChat, R"("temperature": 2, "top_p": 0.5, "top_k": -1, "min_p": 0.25, "logprobs": true,
        "repetition_penalty": 1.5, "frequency_penalty": -1, "presence_penalty": 0.125,
        "logit_bias": {"7": -100}, "seed": 9007199254740993, "top_logprobs": 20)");
    const Sampling got = model.executor.samplings().at(0);
    EXPECT_EQ(std::tuple(got.temperature, got.top_p, got.top_k, got.min_p),
              std::tuple(2.0F, 0.5F, 0, 0.25F));
    EXPECT_EQ(std::tuple(got.repetition_penalty, got.frequency_penalty, got.presence_penalty),
              std::tuple(1.5F, -1.0F, 0.125F));
    EXPECT_EQ(std::tuple(got.logit_bias.at(0).id, got.logit_bias.at(0).bias),
              std::tuple(7, -100.F));
    EXPECT_EQ(got.seed, 9007199254740993U);
    EXPECT_EQ(got.top_logprobs, 20);
}

TEST_F(Api, AbsentFieldsTakeTheModelsDefaultsAndAFreshSeed) {
    ask(kCompletions, R"("min_tokens": 0, "suffix": "", "response_format": {"type": "text"})");
    ask(kCompletions, R"("temperature": null, "seed": null, "logprobs": null, "stop": null)");
    const std::vector<Sampling> got = model.executor.samplings();
    EXPECT_EQ(std::tuple(got[1].temperature, got[1].top_k, got[1].top_p),
              std::tuple(0.5F, 40, 0.75F));
    EXPECT_NE(got[0].seed, got[1].seed);
}

TEST_F(Api, TheTemplateSeesMessagesAsTransformersExpectsThem) {
    const TempFolder folder;
    server.reset();
    chat_template = ChatTemplate::load(
        kTinyModel,
        folder.write("t.jinja", R"({% if fail %}{{ raise_exception("no way") }}{% endif %}
            {{ [messages, tools or 0, add_generation_prompt, reasoning_effort or 0, mood or 0,
                enable_thinking is false] | tojson }})"));
    restart();
    const auto seen = [&](std::string_view fields) {
        return parse(ask("/apply-template", fields)["prompt"].get<std::string>());
    };

    EXPECT_EQ(seen(R"("messages": [
        {"role": "developer", "content": [{"type": "text", "text": "a"},
                                          {"type": "text", "text": "b"}], "tool_calls": null},
        {"role": "assistant", "reasoning": "r", "content": null, "tool_calls": [
            {"id": "1", "function": {"name": "f", "arguments": "{\"z\": 1, \"a\": null}"}}]}
        ])")[0],
              parse(R"([
        {"role": "system", "content": "ab"},
        {"thinking": "r", "role": "assistant", "reasoning": "r", "content": "",
         "reasoning_content": "r",
         "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"z": 1, "a": null}},
                         "type": "function"}]}
        ])"));

    const std::string tools = R"("tools": [{"type": "function", "function": {"name": "f"}}])";
    EXPECT_EQ(seen(tools + R"(, "add_generation_prompt": false, "reasoning_effort": "high",
        "chat_template_kwargs": {"mood": "calm"}, "thinking": {"type": "disabled"})"),
              parse(R"([[{"role": "user", "content": "hi"}],
        [{"type": "function", "function": {"name": "f"}}], false, "high", "calm", true])"));
    EXPECT_EQ(seen(tools + R"(, "tool_choice": "none")")[1], 0);

    const Answer refused = post(kChat, R"("chat_template_kwargs": {"fail": true})");
    EXPECT_EQ(refused.status, 400);
    EXPECT_TRUE(mentions(refused.body, {"messages", "no way"}));
}

TEST_F(Api, AModelWithoutATemplateOnlyCompletes) {
    server.reset();
    chat_template.reset();
    restart();
    EXPECT_TRUE(mentions(post(kChat, "").body, {"invalid_request_error", "--chat-template"}));
    EXPECT_EQ(post(kCompletions, "").status, 200);
}

TEST_F(Api, AWrongFieldIsNamed) {
    struct Case {
        const char* path;
        std::string fields;
        const char* param;
        const char* reason;
    };
    const auto message = [](std::string_view text) {
        return fmt::format(R"("messages": [{{"role": "user", {}}}])", text);
    };
    const std::vector<Case> cases{
        {kChat, R"("temperature": -1)", "temperature", "from 0"},
        {kChat, R"("temperature": "hot")", "temperature", "a string"},
        {kChat, R"("top_p": 0)", "top_p", "above 0"},
        {kChat, R"("top_p": 1.5)", "top_p", "1.5"},
        {kChat, R"("top_k": -2)", "top_k", "-2"},
        {kChat, R"("min_p": 2)", "min_p", "0 to 1"},
        {kChat, R"("presence_penalty": 1e300)", "presence_penalty", "-2 to 2"},
        {kChat, R"("repetition_penalty": 0)", "repetition_penalty", "0.01"},
        {kChat, R"("seed": 1.5)", "seed", "integer"},
        {kChat, R"("n": 17)", "n", "16"},
        {kChat, R"("stream": "yes")", "stream", "true or false"},
        {kChat, R"("stream_options": 1)", "stream_options", "object"},
        {kChat, R"("max_tokens": 0)", "max_tokens", "from 1"},
        {kChat, R"("max_completion_tokens": 59995)", "max_completion_tokens", "60000"},
        {kChat, R"("top_logprobs": 1)", "top_logprobs", "logprobs"},
        {kChat, R"("logprobs": true, "top_logprobs": 21)", "top_logprobs", "20"},
        {kChat, R"("logit_bias": {"384": 1})", "logit_bias", "383"},
        {kChat, R"("logit_bias": {"1x": 1})", "logit_bias", "1x"},
        {kChat, R"("logit_bias": {"1": 101})", "logit_bias", "100"},
        {kChat, R"("stop": "")", "stop", "1 to 256"},
        {kChat, fmt::format(R"("stop": "{:257}")", ""), "stop", "257"},
        {kChat, R"("stop": [1])", "stop[0]", "string"},
        {kChat, R"("stop_token_ids": [-1])", "stop_token_ids", "-1"},
        {kChat, R"("messages": null)", "messages", "required"},
        {kChat, R"("messages": [])", "messages", "at least one"},
        {kChat, R"("messages": [null])", "messages[0]", "required"},
        {kChat, R"("messages": [{"role": "robot"}])", "messages[0].role", "user"},
        {kChat, message(R"("content": 5)"), "messages[0].content", "string"},
        {kChat, message(R"("content": [{"type": "image_url"}])"), "messages[0].content[0]",
         "not supported"},
        {kChat, message(R"("tool_calls": [{"function": {"name": "f", "arguments": 1}}])"),
         "messages[0].tool_calls[0].function.arguments", "object"},
        {kChat, R"("tools": [{"type": "web_search"}])", "tools[0].type", "not supported"},
        {kChat, R"("tools": [{"function": {}}])", "tools[0].function.name", "required"},
        {kChat, R"("tools": [{"function": {"name": "f"}}, {"function": {"name": "f"}}])",
         "tools[1].function.name", "earlier tool"},
        {kChat, R"("tools": [{"function": {"name": "f"}}])", "tools", "no place for tools"},
        {kChat, R"("tool_choice": "required")", "tool_choice", "no tool"},
        {kChat, R"("tool_choice": "always")", "tool_choice", R"("auto" or "required")"},
        {kChat, R"("tool_choice": {"function": {"name": "f"}})", "tool_choice", "not among"},
        {kChat, R"("response_format": {"type": "structural_tag"})", "response_format.type",
         "not supported"},
        {kChat, R"("thinking_budget": 1.5)", "thinking_budget", "integer"},
        {kChat, R"("chat_template": "x")", "chat_template", "not supported"},
        {kChat, R"("chat_template_kwargs": [])", "chat_template_kwargs", "object"},
        {kCompletions, R"("prompt": null)", "prompt", "required"},
        {kCompletions, R"("prompt": 5)", "prompt", "string"},
        {kCompletions, R"("prompt": "")", "prompt", "at least one token"},
        {kCompletions, R"("prompt": [])", "prompt", "at least one token"},
        {kCompletions, R"("prompt": [1, 384])", "prompt", "entry 1 is 384"},
        {kCompletions, R"("prompt": [[1], [1, "a"]])", "prompt[1]", "a string"},
        {kCompletions, R"("max_tokens": 2147483647)", "max_tokens", "has 3 and"},
        {kCompletions, R"("logprobs": 21)", "logprobs", "20"},
        {kCompletions, R"("best_of": 2)", "best_of", "not supported"},
        {kCompletions, R"("suffix": "x")", "suffix", "not supported"},
        {kCompletions, R"("min_tokens": 17)", "max_tokens", "at least 17"},
        {kCompletions, R"("min_tokens": 1, "regex": "a")", "min_tokens", "schema or regex"},
        {kCompletions, R"("ebnf": "a")", "ebnf", "not supported"},
        {kCompletions, R"("regex": "a", "json_schema": "{}")", "regex", "another schema"},
        {"/detokenize", R"("tokens": "a")", "tokens", "token ids"},
    };
    for (const Case& wrong : cases) {
        const Answer answer = post(wrong.path, wrong.fields);
        ASSERT_EQ(answer.status, 400) << wrong.fields;
        Json error = parse(answer.body)["error"];
        EXPECT_EQ(error["type"], "invalid_request_error");
        EXPECT_EQ(error["param"], wrong.param);
        EXPECT_TRUE(mentions(error["message"].get<std::string>(), {wrong.param, wrong.reason}));
    }
    EXPECT_EQ(model.engines.stats().steps, 0);
}

TEST_F(Api, LimitsHoldOnEveryRoute) {
    Limits& limits = options.limits;
    limits.messages = limits.tools = limits.prompts = limits.stop_strings = limits.logit_biases = 1;
    limits.choices = limits.top_logprobs = 1;
    limits.json_depth = 5;
    restart();
    const auto expect_refusal = [&](std::initializer_list<const char*> paths, const char* fields,
                                    const char* reason = "2 entries, over the limit of 1") {
        for (const char* path : paths) {
            const Answer answer = post(path, fields);
            EXPECT_EQ(answer.status, 400) << path << fields;
            EXPECT_TRUE(mentions(answer.body, {reason})) << path << fields;
        }
    };
    for (const char* fields : {R"("messages": [1, 2])", R"("tools": [1, 2])"}) {
        expect_refusal(
            {kChat, "/v1/messages", "/v1/messages/count_tokens", "/tokenize", "/apply-template"},
            fields);
    }
    expect_refusal({"/v1/responses"}, R"("input": [1, 2])");
    expect_refusal({"/v1/responses"}, R"("tools": [1, 2])");
    for (const char* fields : {R"("stop": ["a", "b"])", R"("logit_bias": {"1": 1, "2": 2})"}) {
        expect_refusal({kChat, kCompletions, "/v1/responses", "/v1/messages"}, fields);
    }
    expect_refusal({"/v1/messages"}, R"("stop_sequences": ["a", "b"])");
    expect_refusal({kCompletions, "/generate"}, R"("prompt": ["a", "b"], "text": ["a", "b"])");
    expect_refusal({"/generate"}, R"("sampling_params": {"stop": ["a", "b"]})");
    expect_refusal({"/generate"}, R"("sampling_params": {"n": 2})", "from 1 to 1");
    expect_refusal({"/generate"}, R"("return_logprob": true, "top_logprobs_num": 2)", "0 to 1");
    expect_refusal({"/generate"}, R"("sampling_params": {"max_new_tokens": 60000})", "60000");
    expect_refusal({"/generate", "/detokenize"}, R"("a": [[[[[1]]]]])", "limit of 5");
    expect_refusal({"/v1/responses"}, R"("tools": [{"type": "namespace", "name": "a", "tools": [
                                             {"type": "function", "name": "b"}, 1]}])");
}

TEST_F(Api, AWrongBodyIsRefusedAndTheConnectionLivesOn) {
    Client client(server->port());
    const auto refusal = [&](const std::string& body) {
        const Answer answer = client.post(kCompletions, body);
        EXPECT_EQ(answer.status, 400);
        return parse(answer.body)["error"]["message"].get<std::string>();
    };
    EXPECT_TRUE(mentions(refusal(""), {"not valid JSON"}));
    EXPECT_TRUE(mentions(refusal("{\"prompt\": \"\xFF\"}"), {"not valid JSON", "UTF-8"}));
    EXPECT_TRUE(mentions(refusal("[]"), {"object"}));
    EXPECT_TRUE(mentions(refusal(std::string(100'000, '[')), {"limit of 128"}));
    EXPECT_EQ(
        client.post(kCompletions, "\xEF\xBB\xBF{\"prompt\": 1, \"prompt\": \"a\"}\r\n").status,
        200);
}

TEST_F(Api, TokenizesAndBack) {
    Json tokenized = ask("/tokenize", R"("prompt": "<sop> the")");
    EXPECT_EQ(tokenized, parse(R"({"tokens": [322, 258], "count": 2, "max_model_len": 60000})"));
    EXPECT_EQ(ask("/detokenize", R"("tokens": [322, 380, 258, 99999])")["prompt"], "<sop> the");
    EXPECT_EQ(ask("/detokenize", R"("tokens": [322, 258], "skip_special_tokens": true)")["text"],
              " the");
    EXPECT_EQ(ask("/apply-template")["prompt"], "[gMASK]<sop><|user|>hi<|assistant|>");
    EXPECT_EQ(ask("/tokenize")["count"], ask(kChat)["usage"]["prompt_tokens"]);
    EXPECT_EQ(parse(get("/tokenizer_info").body)["eos_token"], "<|endoftext|>");
}

TEST_F(Api, DescribesItsModel) {
    Json card = parse(get("/v1/models").body)["data"][0];
    EXPECT_EQ(card["id"], "org/tiny");
    EXPECT_EQ(card["max_model_len"], 60'000);
    EXPECT_EQ(card["context_length"], 60'000);
    EXPECT_EQ(card["pricing"]["prompt"], "0");
    EXPECT_EQ(card["supported_features"], Json({"json_mode", "structured_outputs", "logprobs"}));
    // The anthropic SDK requires these.
    EXPECT_EQ(card["type"], "model");
    EXPECT_EQ(card["display_name"], "org/tiny");
    EXPECT_EQ(card["lifecycle"], "active");
    EXPECT_TRUE(mentions(card["created_at"].dump(), {"T", "Z"}));
    EXPECT_EQ(parse(get("/v1/models/org%2Ftiny").body), card);
    EXPECT_EQ(get("/v1/models/other").status, 404);
}

}  // namespace
}  // namespace halfbyte
