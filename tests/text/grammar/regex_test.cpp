#include "text/grammar/regex.h"

#include <regex>

#include "text/grammar/rules_fixture.h"

namespace halfbyte {
namespace {

std::string random_regex(std::mt19937& random, int depth) {
    const std::vector<std::string> atoms = {"a", "b", "c", ".", "[ab]", "[^a]", "\\w"};
    const std::vector<std::string> counts = {"", "", "?", "{2}", "{0,2}", "*", "+", "*?", "{2,}"};
    std::string regex = random() % 6 == 0 ? "^" : "";
    for (auto parts = 1 + random() % 2; parts > 0; --parts) {
        const bool group = depth > 0 && random() % 2 == 0;
        regex +=
            group ? "(" + random_regex(random, depth - 1) + ")" : atoms[random() % atoms.size()];
        regex += counts[random() % counts.size()];
    }
    regex += random() % 6 == 0 ? "$" : "";
    return depth > 0 && random() % 3 == 0 ? regex + "|" + random_regex(random, depth - 1) : regex;
}

TEST(Regex, AgreesWithTheStandardLibrary) {
    std::vector<std::string> texts = {""};
    for (std::size_t i = 0; texts[i].size() < 4; ++i) {
        for (const char letter : {'a', 'b', 'c'}) {
            texts.push_back(texts[i] + letter);
        }
    }
    std::mt19937 random(1);
    grammar::CompileMeter meter({.compile_time = std::chrono::hours(1)});
    for (int trial = 0; trial < 200; ++trial) {
        const std::string source = random_regex(random, 1);
        const std::regex expected(source);
        const grammar::Language whole = matched_by(source, meter);
        const grammar::Language somewhere = containing_match(source, meter);
        for (const std::string& text : texts) {
            ASSERT_EQ(whole.contains(text), std::regex_match(text, expected))
                << source << " " << text;
            ASSERT_EQ(somewhere.contains(text), std::regex_search(text, expected))
                << source << " " << text;
        }
    }
}

TEST(Regex, Syntax) {
    const auto expect = [](const std::string& regex, const std::string& good,
                           const std::string& bad) {
        tagged_vocabulary().expect(regex_rules(regex), {good}, {bad});
    };
    expect(R"((?P<n>\d+)(?:\.\d{,2})?)", "12.5", "12.555");
    expect(R"([\w.-]+\s\S)", "a.-_ é", "a  ");
    expect(R"([]a]{x})", "]{x}", "b{x}");
    expect(R"(\x41\u00e9\ud83e\udd80\u{4e2d}\n)", "Aé🦀中\n", "Aé🦀中");
    expect(R"(\p{Lu}\p{L}+\P{L})", "Éé中1", "éé1");
    expect("[à-ÿ🦀]{2}", "é🦀", "éa");
    expect("a|", "", "b");
    expect(R"(^(?!\.)(?!.*\.\.)(?=.*b)[ab.]+$)", "a.b", "a..b");
}

TEST(Regex, RefusalsSayWhy) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"(a", "')' is missing"},      {"a)", "closes nothing"},
        {"[a", "ends too early"},      {"*a", "nothing to repeat"},
        {"[z-a]", "runs backwards"},   {"(a)\\1", "back-reference"},
        {"a(?=b)", "lookahead"},       {"(?<=a)b", "lookbehind"},
        {"\\bword", "word boundary"},  {"(?i)a", "flag"},
        {"\\p{Greek}", "'Greek'"},     {"a^b", "nothing can satisfy"},
        {"(a{1000}){1000}", "states"}, {std::string(5000, '('), "nested"}};
    for (const auto& [regex, reason] : cases) {
        EXPECT_TRUE(is_refused(regex_rules(regex), {"the regex", reason}));
    }
}

}  // namespace
}  // namespace halfbyte
