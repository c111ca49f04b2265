#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

std::vector<TokenMask> bits_of(const std::vector<SharedMask>& masks) {
    std::vector<TokenMask> bits;
    bits.reserve(masks.size());
    for (const SharedMask& mask : masks) {
        bits.push_back(mask ? *mask : TokenMask());
    }
    return bits;
}

/// Writes `text` as the engine does, with the next two tokens as drafts. Returns the steps that
/// could not be recalled.
int slow_steps(const TestVocabulary& words, const OutputRules& rules, std::string_view text) {
    const std::vector<TokenId> tokens = words.tokenizer.encode(text, false);
    const auto hasty = words.start(rules);
    const auto plain = words.start(rules);
    int slow = 0;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
        std::vector<TokenId> drafts = {tokens[(i + 1) % tokens.size()],
                                       tokens[(i + 3) % tokens.size()]};
        auto masks = hasty->recall({&tokens[i], 1}, drafts);
        if (!masks) {
            ++slow;
            EXPECT_TRUE(hasty->advance(tokens[i]));
            masks = hasty->masks(drafts);
        }
        EXPECT_TRUE(plain->advance(tokens[i]));
        EXPECT_EQ(bits_of(*masks), bits_of(plain->masks(drafts))) << text << " at " << i;
    }
    return slow;
}

TEST(Recall, KnowsAnOutputTheSecondTime) {
    const TestVocabulary words("models/tiny-glm");
    const OutputRules rules = schema_rules(R"({"items":{"maxLength":20}})");
    EXPECT_GT(slow_steps(words, rules, R"(["some words", "more"])"), 0);
    EXPECT_EQ(slow_steps(words, rules, R"(["some words", "more"])"), 0);
}

TEST(Recall, LeavesDistinctItemsAndForcedTokensToTheSlowCalls) {
    const TestVocabulary& words = tagged_vocabulary();
    OutputRules rules = schema_rules(R"({"properties":{"a":{"uniqueItems":true},"b":{}}})");
    rules.reasoning = {.start = ReasoningStart::inside, .budget = 2};
    const std::string_view text = R"(1+</think>{"a":[1,2,12],"b":"a long string of words"})";
    const int at_first = slow_steps(words, rules, text);
    const int later = slow_steps(words, rules, text);
    EXPECT_GT(later, 0);
    EXPECT_LT(later, at_first);
}

TEST(Recall, FollowsAGrammarThatForgets) {
    const TestVocabulary forgetful("models/tiny-glm",
                                   {.compile_time = std::chrono::hours(1), .cache_bytes = 800'000});
    slow_steps(forgetful, regex_rules(".{0,900}"), std::string(800, '7'));
}

TEST(Recall, OfAForbiddenTokenChangesNothing) {
    const TestVocabulary& words = tagged_vocabulary();
    const auto matcher = words.start(regex_rules("12"));
    const TokenId one = *words.tokenizer.find("1");
    matcher->masks({&one, 1});
    EXPECT_FALSE(matcher->recall(std::vector{one, one}, {}));
    EXPECT_TRUE(matcher->recall({&one, 1}, {}));
    EXPECT_FALSE(matcher->advance(one));
}

TEST(Masks, EndBeforeAPlaceThatNoTokenContinues) {
    const Tokenizer& tokenizer = tagged_vocabulary().tokenizer;
    const TokenId one = *tokenizer.find("1");
    const TokenId lacking = *tokenizer.find("z");
    ASSERT_LT(one, lacking);
    const GrammarCompiler compiler(tokenizer, lacking, {.compile_time = std::chrono::hours(1)});
    OutputRules rules = regex_rules("1z");
    rules.end_tokens = {tagged_vocabulary().end};

    const auto matcher = compiler.compile(rules)->start({});
    EXPECT_EQ(matcher->masks({&one, 1}).size(), 1);
    EXPECT_TRUE(matcher->advance(one));
    EXPECT_TRUE(matcher->masks({}).empty());
}

TEST(Schema, LimitsNameTheirFlags) {
    const TestVocabulary strict("models/tiny-glm", {.schema_depth = 1, .schema_bytes = 200});
    const auto names = [&](const OutputRules& rules, std::string_view flag) {
        return fails_with([&] { strict.start(rules); }, {flag});
    };
    EXPECT_TRUE(names(schema_rules(R"({"items":{}})"), "(--max-schema-depth)"));
    EXPECT_TRUE(names(schema_rules(std::string(100, '[')), "(--max-schema-depth)"));
    EXPECT_TRUE(names(schema_rules(std::string(201, ' ')), "(--max-schema-bytes)"));
    EXPECT_TRUE(names(regex_rules(std::string(201, 'a')), "(--max-schema-bytes)"));
}

}  // namespace
}  // namespace halfbyte
