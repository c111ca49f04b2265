#include "base/memory_budget.h"

#include <gtest/gtest.h>

#include <vector>

#include "support/errors.h"

namespace halfbyte {
namespace {

constexpr std::size_t kBudgetBytes = 64 << 20;
constexpr std::size_t kSmallRequest = 16 << 10;

std::vector<Reservation> take_all(const std::shared_ptr<MemoryBudget>& budget,
                                  const std::string& tenant, std::size_t each) {
    std::vector<Reservation> held;
    for (Reservation next(budget, tenant); next.try_resize(each); next = {budget, tenant}) {
        held.push_back(std::move(next));
    }
    return held;
}

TEST(MemoryBudget, AllGoesToALoneTenantButLargeHoldingsLeaveRoomForSmallOnes) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, false);
    {
        const auto large = take_all(budget, "", 1 << 20);
        EXPECT_EQ(large.size(), 60);
        const auto small = take_all(budget, "", kSmallRequest);
        EXPECT_EQ(budget->held(), kBudgetBytes - (2 << 20));

        Reservation answer(budget, "");
        answer.set_under_way();
        EXPECT_TRUE(answer.try_resize(2 << 20));
    }
    EXPECT_EQ(budget->held(), 0);
    EXPECT_EQ(budget->peak(), kBudgetBytes);
}

TEST(MemoryBudget, ThousandsOfSmallRequestsShutNoOtherTenantOut) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, true);
    std::vector<std::vector<Reservation>> held;
    held.push_back(take_all(budget, "greedy", kSmallRequest));
    EXPECT_TRUE(Reservation(budget, "modest").try_resize(kBudgetBytes / 8));

    for (int more = 0; more < 5; ++more) {
        held.push_back(take_all(budget, std::to_string(more), kSmallRequest));
    }
    EXPECT_TRUE(Reservation(budget, "modest").try_resize(4 * kSmallRequest));
}

TEST(MemoryBudget, TenantsWhoAllWantMoreEndWithEqualParts) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, true);
    std::vector<Reservation> first = take_all(budget, "first", kSmallRequest);
    std::vector<Reservation> second;
    for (int turn = 0; turn < 3000; ++turn) {
        for (auto [tenant, held] : {std::pair{"first", &first}, {"second", &second}}) {
            std::ranges::move(take_all(budget, tenant, kSmallRequest), std::back_inserter(*held));
        }
        // Requests end at the same rate for both.
        first.resize(first.size() - first.size() / 500);
        second.resize(second.size() - second.size() / 500);
    }
    EXPECT_GT(second.size(), first.size() * 9 / 10);
}

TEST(MemoryBudget, ACacheGivesBackAllThatIsLackingButNothingInVain) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, false);
    std::vector<Reservation> cache = take_all(budget, "", kSmallRequest);
    budget->on_shortage(
        [&](std::size_t bytes) { cache.resize(cache.size() - bytes / kSmallRequest); });

    Reservation request(budget, "");
    EXPECT_FALSE(request.try_resize(kBudgetBytes));
    EXPECT_EQ(budget->held(), 62 << 20);
    EXPECT_TRUE(request.try_resize(1 << 20));
    EXPECT_EQ(cache.size() * kSmallRequest, 59 << 20);
}

TEST(MemoryBudget, ATenantsNewRequestsLeaveRoomForItsAnswersToGrow) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, true);
    Reservation answer(budget, "one");
    answer.resize(1 << 20, "the answer");
    answer.set_under_way();

    const auto uploads = take_all(budget, "one", kSmallRequest);
    EXPECT_TRUE(answer.try_resize(5 << 20));
    EXPECT_FALSE(answer.try_resize(10 << 20));
    EXPECT_TRUE(Reservation(budget, "other").try_resize(4 << 20));
}

TEST(MemoryBudget, ARequestWhosePartsTogetherCouldNeverFitIsNotToldToComeBack) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, false);
    const auto tally = std::make_shared<std::atomic<std::size_t>>();
    Reservation body(budget, "");
    body.resize(kBudgetBytes / 2, "the body");
    body.count_in(tally);
    EXPECT_TRUE(fails_with([&] { Reservation(budget, "", tally).resize(kBudgetBytes / 2, "it"); },
                           {"one may have"}));
}

TEST(MemoryBudget, ARefusalSaysWhetherToComeBack) {
    const auto budget = std::make_shared<MemoryBudget>(kBudgetBytes, false);
    const auto others = take_all(budget, "", 1 << 20);
    for (const auto& [bytes, words] :
         {std::pair{kBudgetBytes / 2, "free for now"}, {kBudgetBytes, "one may have"}}) {
        const std::size_t wanted = bytes;
        EXPECT_TRUE(fails_with([&] { Reservation(budget, "").resize(wanted, "the answer"); },
                               {"the answer", words, "--max-buffered-bytes"}));
    }
}

}  // namespace
}  // namespace halfbyte
