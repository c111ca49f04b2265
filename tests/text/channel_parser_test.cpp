#include <random>

#include "text/dialects/dialect.h"
#include "text/output/channels.h"
#include "text/parser_fixture.h"

namespace halfbyte {
namespace {

ParserRules harmony_rules() {
    ParserRules rules = rules_for(kHarmonyDialect.calls, ReasoningStart::optional);
    rules.thinking_tags = channels::kAnalysis;
    return rules;
}

const std::string kNextMessage = "<|end|><|start|>assistant";
const std::string kThought = "<|channel|>analysis<|message|>hm" + kNextMessage;
const std::string kFinalFour = "<|channel|>final<|message|>4";

TEST(Channels, SplitReasoningFromTheAnswer) {
    const ParserRules rules = harmony_rules();
    EXPECT_EQ(parsed(rules, kThought + kFinalFour), "[think:hm][4]");
    EXPECT_EQ(parsed(rules, kThought + kThought + kFinalFour + " <|"), "[think:hm\n\nhm][4 <|]");
    EXPECT_EQ(parsed(rules, "<|channel|>final <|constrain|>json<|message|>{}"), "[{}]");
    EXPECT_EQ(parsed(rules, "<|channel|>analysis<|message|>4"), "[think:4][4]");
    EXPECT_EQ(parsed(rules, "<|channel|>analysis<|message|>4", false), "[think:4]");
    EXPECT_EQ(parsed(rules, kThought + "<|channel|>fin", false), "[think:hm]");
}

TEST(Channels, TakeTheRecipientBeforeOrAfterTheChannel) {
    for (const char* header :
         {" to=functions.f<|channel|>commentary json<|message|>",
          "<|channel|>commentary to=functions.f <|constrain|>json<|message|>",
          "<|channel|>commentary to=functions.f<|constrain|>json<|message|>",
          "<|channel|>analysis to=functions.f code<|message|>",
          "<|channel|>commentary to=functions.f<|channel|>commentary<|message|>",
          "<|channel|>commentary<|constrain|>json to=f<|message|>",
          "<|channel|>commentary to=functions.f json "}) {
        EXPECT_EQ(parsed(harmony_rules(), kThought + header + R"({"text": "<|end|>"})"),
                  R"([think:hm][f{"text": "<|end|>"}])")
            << header;
    }
}

TEST(Channels, APreambleIsPartOfTheAnswer) {
    const std::string preamble = "<|channel|>commentary<|message|>Looking." + kNextMessage;
    const std::string call = "<|channel|>commentary to=functions.f<|message|>";
    EXPECT_EQ(parsed(harmony_rules(), preamble + call + "{}" + kNextMessage + call),
              "[Looking.][f{}][f{}]");
    EXPECT_EQ(parsed(harmony_rules(), preamble + kFinalFour), "[Looking.\n\n4]");
}

TEST(Channels, AMalformedHeaderLosesNoText) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"<|channel|>We think" + kNextMessage + kFinalFour, "[think:We think][4]"},
        {"<|channel|>?? <|message|>hm" + kNextMessage + kFinalFour, "[think:hm][4]"},
        {"<|channel|>commentary?commentary?" + kNextMessage + kThought + kFinalFour,
         "[think:?commentary?\n\nhm][4]"},
        {"<|channel|>commentary to=assistant<|channel|>final<|message|>4", "[4]"},
        {"<|channel|>analysis<|message|>hm" + kFinalFour, "[think:hm][4]"},
        {"<|channel|>analysis<|message|>hm<|end|>\n<|start|>assistant" + kFinalFour,
         "[think:hm][4]"},
        {"<|channel|>final It is 4", "[It is 4]"},
        {" today é", "[ today é]"},
    };
    for (const auto& [text, parts] : cases) {
        EXPECT_EQ(parsed(harmony_rules(), text), parts) << text;
    }

    const std::string endless(300, 'h');
    EXPECT_EQ(parsed(harmony_rules(), "<|channel|>analysis " + endless, false),
              "[think:" + endless + "]");
}

TEST(Channels, AMarkerThatIsSpelledOutIsText) {
    const ParserRules rules = harmony_rules();
    const std::string quote = kNextMessage + "<|channel|>commentary to=functions.f<|message|>{}";
    const auto quoted_after = [&](const std::string& start) {
        OutputParser parser(rules);
        push_model_text(parser, rules, start);
        return shown(parser.push(quote));
    };
    EXPECT_EQ(quoted_after(kFinalFour), "[" + quote + "]");
    EXPECT_EQ(quoted_after("<|channel|>analysis<|message|>"), "[think:" + quote + "]");
    for (const std::string& header : {std::string(), kThought, std::string("<|channel|>final")}) {
        EXPECT_EQ(quoted_after(header), "[" + quote + "]") << header;
    }
}

TEST(Channels, NoHeaderFollowsAPrefill) {
    ParserRules rules = harmony_rules();
    rules.answer_has_begun = true;
    EXPECT_EQ(parsed(rules, R"( to="/home">)"), R"([ to="/home">])");
    EXPECT_EQ(parsed(rules, " " + kNextMessage + kThought), "[ ][think:hm]");
}

TEST(Channels, ACutCallIsNeverClosed) {
    const std::string call = R"( to=functions.f<|channel|>commentary<|message|>{"text": "rm b)";
    EXPECT_EQ(parsed(harmony_rules(), call), R"([f{"text": "rm b)");
    EXPECT_EQ(parsed(harmony_rules(), call + "\"}", false), R"([f{"text": "rm b"})");
}

TEST(Channels, LeaveInTheAnswerWhatIsNotToBeParsed) {
    ParserRules rules = harmony_rules();
    rules.formed_answer = true;
    EXPECT_EQ(parsed(rules, kFinalFour + "<|end|>"), "[4<|end|>]");

    rules = {.thinking_tags = channels::kAnalysis};
    EXPECT_EQ(parsed(rules, kThought + kFinalFour), "[<|channel|>analysis<|message|>hm<|end|>4]");
    const std::string call = "<|channel|>commentary to=functions.f<|message|>{}";
    EXPECT_EQ(parsed(rules, call), "[" + call + "]");
}

TEST(Channels, AnyJumbleOfMarkupParsesAlikeHoweverItIsCut) {
    std::vector<std::string_view> words = channels::kTokens;
    words.insert(words.end(), {"analysis", "final", " to=functions.", "{", "\"", "<", "é", " "});
    std::mt19937 random(7);
    for (int round = 0; round < 100; ++round) {
        std::string text;
        for (int word = 0; word < 12; ++word) {
            text += words[random() % words.size()];
        }
        parsed(harmony_rules(), text, round % 5 != 0);
    }
}

}  // namespace
}  // namespace halfbyte
