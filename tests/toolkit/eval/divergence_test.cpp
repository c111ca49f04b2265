#include "toolkit/eval/divergence.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/errors.h"
#include "toolkit/eval/kl.h"

namespace halfbyte::eval {
namespace {

TEST(Divergence, OfOnePositionIsScipys) {
    const std::vector<float> baseline = {1001, 1003, 998.5, 1002};
    const std::vector<float> candidate = {0.5, 1, -3, 2};
    // scipy.stats.entropy(softmax(baseline), softmax(candidate)), and -log_softmax(...)[2]
    const TokenDivergence found = compare_logits(baseline, candidate, 2);
    EXPECT_NEAR(found.kl, 0.4300364, 1e-6);
    EXPECT_NEAR(found.baseline_loss, 4.9149690, 1e-6);
    EXPECT_NEAR(found.candidate_loss, 5.4685949, 1e-6);
    EXPECT_FALSE(found.same_top);

    EXPECT_EQ(compare_logits(baseline, baseline, 0).kl, 0);
    EXPECT_TRUE(compare_logits(baseline, baseline, 0).same_top);
}

TEST(Divergence, NamesTheModelThatIsBroken) {
    const std::vector<float> good = {1, 2};
    const std::vector<float> broken = {1, NAN};
    EXPECT_TRUE(fails_with([&] { compare_logits(good, broken, 0); }, {"candidate"}));
    EXPECT_TRUE(fails_with([&] { compare_logits(broken, good, 0); }, {"baseline"}));
}

TEST(Divergence, IntervalsAreStudentsOverBlocks) {
    std::vector<TokenDivergence> tokens(100);
    for (int i = 0; i < 100; ++i) {
        tokens[i].kl = i;
    }
    // scipy.stats.ttest_1samp(arange(100).reshape(20, 5).mean(1), 0).confidence_interval()
    const Divergence found = summarize(tokens);
    EXPECT_NEAR(found.mean_kl.low, 35.6559472, 1e-6);
    EXPECT_NEAR(found.mean_kl.high, 63.3440528, 1e-6);
    EXPECT_DOUBLE_EQ(found.median_kl, 49.5);
    EXPECT_DOUBLE_EQ(found.p99_kl, 98.01);
}

TEST(Windows, KeepEveryTokenAndStopAtTheLimit) {
    const std::string text = "The ferry leaves the harbour at seven, and it is back by noon.";
    for (const auto& [name, opening] : {std::pair{"glm", 0}, std::pair{"llama3", 1}}) {
        const Tokenizer tokenizer(std::string("tests/fixtures/tokenizers/") + name);
        const std::vector<TokenId> whole = tokenizer.encode(text, true);

        std::vector<TokenId> joined(whole.begin(), whole.begin() + opening);
        for (const Window& window : cut_windows({text}, tokenizer, std::ssize(whole) - 3, 1000)) {
            EXPECT_EQ(window[0] == whole[0], opening == 1 || joined.empty());
            joined.insert(joined.end(), window.begin() + opening, window.end());
        }
        EXPECT_EQ(joined, whole);

        const std::vector<Window> few = cut_windows({text, text}, tokenizer, 5, 6);
        ASSERT_EQ(few.size(), 2);
        EXPECT_EQ(few[0].size(), 5);
        EXPECT_EQ(few[1].size(), 3);
    }
}

}  // namespace
}  // namespace halfbyte::eval
