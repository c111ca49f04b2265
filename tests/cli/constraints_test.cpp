// What a request demands of the output, from the API down to the trained model's sampler.

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "cli/program.h"
#include "support/client.h"
#include "support/errors.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {
namespace {

constexpr const char* kTrained = "models/tiny-glm";
constexpr const char* kSum =
    R"("messages": [{"role": "user", "content": "Mia has 23 apples. She buys 14 more. How many apples does she have now?"}])";
constexpr const char* kHello = R"("messages": [{"role": "user", "content": "hello"}])";
constexpr const char* kCitySchema =
    R"({"type": "object", "properties": {"city": {"enum": ["Oslo"]}},
                                        "required": ["city"], "additionalProperties": false})";

class Constraints : public testing::Test {
protected:
    Answer post(std::string_view path, const std::string& fields) const {
        return Client(port).post(path, R"({"temperature": 0, "max_tokens": 200, )" + fields + "}");
    }

    Json ask(const std::string& fields, std::string_view path = "/v1/chat/completions") const {
        const Answer answer = post(path, fields);
        EXPECT_EQ(answer.status, 200) << answer.body;
        return Json::parse(answer.body);
    }

    static std::string weather_tool(bool strict = false) {
        return fmt::format(
            R"("tools": [{{"function": {{"name": "get_weather", "parameters": {}, "strict": {}}}}}])",
            kCitySchema, strict);
    }

    Program server{{"serve", "--model", kTrained, "--port", "0", "--threads", "1",
                    "--speculative-num-steps", "5"}};
    int port = port_of(server);
};

TEST_F(Constraints, ADemandedCallIsMadeOnceAndTheTurnEnds) {
    for (const char* demand : {R"("tool_choice": "required", "parallel_tool_calls": false)",
                               R"("tool_choice": {"function": {"name": "get_weather"}})"}) {
        Json choice = ask(fmt::format("{}, {}, {}", kHello, weather_tool(), demand))["choices"][0];
        EXPECT_EQ(choice["finish_reason"], "tool_calls");
        ASSERT_EQ(choice["message"]["tool_calls"].size(), 1);
        EXPECT_EQ(choice["message"]["tool_calls"][0]["function"]["arguments"],
                  R"({"city":"Oslo"})");
    }
}

TEST_F(Constraints, AStrictToolGetsOnlyWhatItsSchemaAllows) {
    const auto arguments = [&](bool strict) {
        return ask(weather_tool(strict) + R"(, "messages": [{"role": "user",
            "content": "What is the weather in Paris?"}])")["choices"][0]["message"]["tool_calls"]
                                                           [0]["function"]["arguments"];
    };
    EXPECT_EQ(arguments(false), R"({"city":"Paris"})");
    EXPECT_EQ(arguments(true), R"({"city":"Oslo"})");
}

TEST_F(Constraints, WithNoneTheLikeliestTokenCannotOpenACall) {
    const std::string biased =
        fmt::format(R"({}, "enable_thinking": false, "logit_bias": {{"{}": 100}})", kHello,
                    *Tokenizer(kTrained).find("<tool_call>"));
    EXPECT_TRUE(mentions(ask(biased).dump(), {"<tool_call>"}));

    Json choice = ask(biased + R"(, "tool_choice": "none", )" + weather_tool())["choices"][0];
    EXPECT_FALSE(mentions(choice.dump(), {"tool_call"}));
    EXPECT_EQ(choice["finish_reason"], "stop");
}

TEST_F(Constraints, ASchemaHoldsFromTheEndOfReasoningThatWasDrafted) {
    Json free = ask(kSum)["choices"][0]["message"];
    Json held = ask(fmt::format(
        R"({}, "response_format": {{"type": "json_schema", "json_schema": {{"schema": {}}}}})",
        kSum, kCitySchema))["choices"][0]["message"];
    EXPECT_EQ(held["reasoning_content"], free["reasoning_content"]);
    EXPECT_EQ(Json::parse(held["content"].get<std::string>()), Json({{"city", "Oslo"}}));

    const Json info = Json::parse(Client(port).get("/server_info").body);
    EXPECT_GT(info["internal_states"][0]["avg_spec_accept_length"], 2);
}

TEST_F(Constraints, AThinkingBudgetIsEnforcedOnEveryApi) {
    const auto reasoning_tokens = [&](const std::string& budget) {
        return ask(kSum + budget)["usage"]["completion_tokens_details"]["reasoning_tokens"];
    };
    EXPECT_GT(reasoning_tokens(""), 6);
    EXPECT_EQ(reasoning_tokens(R"(, "thinking_budget": 5)"), 6);
    EXPECT_EQ(reasoning_tokens(R"(, "thinking_token_budget": 0)"), 1);

    const std::string budget = R"(, "thinking": {"type": "enabled", "budget_tokens": 5})";
    EXPECT_EQ(ask(kSum + budget, "/v1/messages")["content"][0]["thinking"],
              ask(kSum + budget)["choices"][0]["message"]["reasoning_content"]);
    EXPECT_EQ(ask(R"("input": "Add 2 and 3.", "reasoning": {"max_tokens": 0})",
                  "/v1/responses")["usage"]["output_tokens_details"]["reasoning_tokens"],
              1);
}

TEST_F(Constraints, PlainTextRoutesTakeARegexOrASchema) {
    EXPECT_EQ(
        ask(R"("prompt": "Hello", "regex": "x{3}y")", "/v1/completions")["choices"][0]["text"],
        "xxxy");
    EXPECT_EQ(ask(R"("text": "Hello", "sampling_params": {"json_schema": "{\"const\": 7}"})",
                  "/generate")["text"],
              "7");

    const Answer refusal =
        post("/v1/completions", R"("prompt": "a", "json_schema": {"contains": {"const": 1}})");
    EXPECT_EQ(refusal.status, 400);
    EXPECT_TRUE(mentions(refusal.body, {"'contains'"}));
}

}  // namespace
}  // namespace halfbyte
