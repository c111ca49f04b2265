#include <gtest/gtest.h>

#include <algorithm>

#include "fuzz/json_mutator.h"

namespace halfbyte::fuzz {
namespace {

class FuzzTarget : public testing::TestWithParam<std::size_t> {
protected:
    const Target& target = all_targets()[GetParam()];
};

// A seed that is refused at the door would leave all that lies behind it unfuzzed.
TEST_P(FuzzTarget, AcceptsItsSeeds) {
    const Inputs seeds = target.listed("seeds");
    ASSERT_FALSE(seeds.empty());
    for (const std::string& seed : seeds) {
        EXPECT_NO_THROW(target.run(seed)) << seed;
    }
}

TEST_P(FuzzTarget, AcceptsMostSeedsFromTheFixtures) {
    Inputs seeds = target.fixture_seeds ? target.fixture_seeds() : Inputs();
    seeds.resize(std::min<std::size_t>(seeds.size(), 20));
    const auto accepted =
        std::ranges::count_if(seeds, [&](const std::string& seed) { return target.accepts(seed); });
    EXPECT_GE(2 * accepted, std::ssize(seeds));
}

TEST_P(FuzzTarget, SurvivesItsFindings) {
    for (const std::string& finding : target.listed("findings")) {
        EXPECT_NO_THROW(target.accepts(finding)) << finding;
    }
}

INSTANTIATE_TEST_SUITE_P(, FuzzTarget, testing::Range<std::size_t>(0, all_targets().size()),
                         [](const auto& info) {
                             return std::string(all_targets()[info.param].name);
                         });

}  // namespace
}  // namespace halfbyte::fuzz
