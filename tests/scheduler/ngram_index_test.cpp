#include "scheduler/ngram_index.h"

#include <gtest/gtest.h>

namespace halfbyte {
namespace {

using Ids = std::vector<TokenId>;

Ids propose(const Ids& tokens, int most) {
    return NgramIndex().propose(tokens, most);
}

TEST(NgramIndex, NeedsTwoTokensThatMetBefore) {
    EXPECT_EQ(propose({1, 2, 3, 4, 2}, 3), Ids{});
    EXPECT_EQ(propose({1, 2, 3, 4, 1, 2}, 2), (Ids{3, 4}));
    EXPECT_EQ(propose({7}, 3), Ids{});
}

TEST(NgramIndex, PrefersTheLongestMatchAndThenTheLatest) {
    EXPECT_EQ(propose({0, 1, 2, 7, 9, 1, 2, 8, 0, 1, 2}, 1), Ids{7});
    EXPECT_EQ(propose({0, 1, 2, 7, 9, 1, 2, 8, 5, 1, 2}, 1), Ids{8});
}

TEST(NgramIndex, ContinuesACycle) {
    EXPECT_EQ(propose({1, 2, 3, 1, 2}, 7), (Ids{3, 1, 2, 3, 1, 2, 3}));
}

TEST(NgramIndex, LearnsFromTheOutput) {
    NgramIndex index;
    EXPECT_EQ(index.propose(Ids{1, 2, 3}, 1), Ids{});
    EXPECT_EQ(index.propose(Ids{1, 2, 3, 4, 5, 3, 4}, 1), Ids{5});
}

}  // namespace
}  // namespace halfbyte
