#include <nlohmann/json.hpp>
#include <thread>

#include "text/grammar/compiled_grammar.h"
#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

const std::string kBounded = R"({"type":"object","required":["name","tags","when","rest"],
    "properties":{"name":{"type":"string","minLength":2,"maxLength":40},
                  "code":{"pattern":"é.b","maxLength":6},
                  "tags":{"items":{"enum":["a","b c",1.5]},"maxItems":3},
                  "when":{"format":"date"},
                  "rest":{"propertyNames":{"maxLength":3},"maxProperties":2,
                          "additionalProperties":{"type":["number","null"]}}}})";

TEST(Masks, AlwaysLeadABoundedSchemaToValidJson) {
    for (unsigned seed = 0; seed < 100; ++seed) {
        const auto text = tagged_vocabulary().ramble(schema_rules(kBounded), seed, 2000);
        ASSERT_TRUE(text) << seed;
        const auto value = nlohmann::json::parse(*text);
        EXPECT_LE(value.at("tags").size(), 3) << *text;
        EXPECT_LE(value.at("rest").size(), 2) << *text;
    }
}

/// The tokens of the next mask, which must be just those that the matcher can read.
std::vector<TokenId> checked_mask(Matcher& matcher, int size) {
    const SharedMask mask = matcher.masks({}).at(0);
    std::vector<TokenId> allowed;
    for (TokenId token = 0; token < size; ++token) {
        const bool readable = matcher.masks({&token, 1}).size() == 2;
        EXPECT_EQ(allows(mask, token), readable) << token;
        allowed.insert(allowed.end(), readable ? 1 : 0, token);
    }
    return allowed;
}

TEST(Masks, HoldExactlyTheTokensThatCanBeRead) {
    const OutputRules tools = {.reasoning = {.start = ReasoningStart::inside, .budget = 20},
                               .tools = {.tools = {{"f", kBounded, true}},
                                         .syntax = kGlmDialect.calls,
                                         .choice = ToolRules::Choice::required}};
    for (const TestVocabulary* words : {&tagged_vocabulary(), &untagged_vocabulary()}) {
        for (const OutputRules& rules : {schema_rules(kBounded), tools, regex_rules("[^x]*x\\d")}) {
            std::mt19937 random(1);
            const auto matcher = words->start(rules);
            for (int step = 0; step < 100; ++step) {
                const std::vector<TokenId> allowed = checked_mask(*matcher, words->size);
                matcher->advance(allowed.at(random() % allowed.size()));
            }
        }
        for (const std::string marker : {"</think>", "<tool_call>"}) {
            for (std::size_t length = 1; length < marker.size(); ++length) {
                checked_mask(*words->after(tools, marker.substr(0, length)), words->size);
            }
        }
    }
}

TEST(Masks, HoldNoTokenThatLeadsToARepeatedItem) {
    const TestVocabulary& words = untagged_vocabulary();
    const OutputRules rules = schema_rules(R"({"uniqueItems":true,"minItems":5,"items":{"anyOf":[
        {"pattern":"^(the|then|é)$"},{"type":"integer","minimum":9,"maximum":10},
        {"properties":{"a":{"type":"boolean"}}}]}})");
    for (unsigned seed = 0; seed < 3; ++seed) {
        std::mt19937 random(seed);
        const auto matcher = words.start(rules);
        for (TokenId token = -1; token != words.end;) {
            const std::vector<TokenId> allowed = checked_mask(*matcher, words.size);
            token = allowed.at(random() % allowed.size());
            matcher->advance(token);
        }
    }
}

TEST(Masks, OfRejectedDraftsLeaveNoTrace) {
    const TestVocabulary& words = tagged_vocabulary();
    OutputRules rules = schema_rules(R"({"type":"object"})");
    rules.reasoning.start = ReasoningStart::inside;
    const auto matcher = words.start(rules);
    const TokenId sure = words.tokenizer.encode("Sure", false).at(0);
    const TokenId brace = *words.tokenizer.find("{");

    const auto masks = matcher->masks(std::vector{*words.tokenizer.find("</think>"), sure, brace});
    ASSERT_EQ(masks.size(), 2);
    EXPECT_FALSE(allows(masks[1], sure));
    EXPECT_TRUE(allows(masks[1], brace));
    EXPECT_TRUE(matcher->advance(sure)) << "it is still reasoning";
}

TEST(Masks, AreTheSameWhenThreadsShareAFullCache) {
    const TestVocabulary forgetful("models/tiny-glm",
                                   {.compile_time = std::chrono::hours(1), .cache_bytes = 400'000});
    const OutputRules rules = schema_rules(kBounded);
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (unsigned thread = 0; thread < 4; ++thread) {
        threads.emplace_back([&, thread] {
            for (unsigned seed = thread; seed < 12; seed += 4) {
                EXPECT_EQ(forgetful.ramble(rules, seed, 2000),
                          tagged_vocabulary().ramble(rules, seed, 2000));
            }
        });
    }
}

TEST(Masks, TakeBoundedMemory) {
    constexpr std::size_t kGrowth = 200'000;
    const TestVocabulary& words = tagged_vocabulary();
    OutputRules rules = schema_rules(R"({"items":{"maxLength":5000}})");
    rules.end_tokens = {words.end};
    const GrammarLimits limits = {.compile_time = std::chrono::hours(1)};
    grammar::CompileMeter meter(limits);
    const auto compiled = std::make_shared<grammar::CompiledGrammar>(
        build_grammar(rules, words.tokenizer, limits, meter),
        std::make_shared<grammar::Vocabulary>(words.tokenizer, words.size), kGrowth, limits,
        Requester(), meter);
    const std::size_t at_first = compiled->bytes();

    const auto matcher = grammar::CompiledGrammar::constraint(compiled, {})->start({});
    for (const char letter : "[\"" + std::string(5000, 'a')) {
        matcher->masks({});
        ASSERT_TRUE(matcher->advance(*words.tokenizer.find({&letter, 1})));
        ASSERT_LT(compiled->bytes(), at_first + 2 * kGrowth);
    }
    EXPECT_EQ(matcher->masks(words.tokenizer.encode("a", false)).size(), 1);
    EXPECT_GT(matcher->masks(words.tokenizer.encode("\"]", false)).size(), 1);
}

}  // namespace
}  // namespace halfbyte
