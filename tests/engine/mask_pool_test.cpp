#include "engine/mask_pool.h"

#include <gtest/gtest.h>

#include <latch>
#include <semaphore>
#include <thread>

namespace halfbyte {
namespace {

/// Stands for a grammar, whose masks wait until it is opened.
class LatchedMatcher final : public Matcher {
public:
    explicit LatchedMatcher(const std::latch& grammar) : grammar_(grammar) {}

    std::vector<SharedMask> masks(std::span<const TokenId> /*drafts*/) override {
        grammar_.wait();
        std::this_thread::sleep_for(std::chrono::microseconds(400));  // A batch takes many slices.
        return {nullptr};
    }

    bool advance(TokenId /*token*/) override { return true; }
    const void* shared_state() const override { return &grammar_; }

private:
    const std::latch& grammar_;
};

TEST(MaskPool, ManyRequestsOfOneSlowGrammarLeaveThreadsForATenantsOthers) {
    constexpr int kSlowJobs = 32;
    std::latch slow(1);
    const std::latch quick(0);
    std::vector<MaskJob> jobs;
    std::vector<RequestId> slow_requests;
    for (int job = 0; job <= kSlowJobs; ++job) {
        const RequestId request = id_of_choice(RequestId{1}, job);
        jobs.push_back(
            {request, "a", std::make_shared<LatchedMatcher>(job < kSlowJobs ? slow : quick)});
        slow_requests.push_back(request);
    }
    const RequestId quick_request = slow_requests.back();
    slow_requests.pop_back();

    std::counting_semaphore<> late(0);
    MaskPool pool([&] { late.release(); });
    const auto take = [&](std::size_t count) {
        std::vector<RequestId> requests;
        do {
            for (const MaskResult& result : pool.take({})) {
                requests.push_back(result.request);
            }
        } while (requests.size() < count && late.try_acquire_for(std::chrono::minutes(1)));
        return requests;
    };

    pool.start(std::move(jobs));
    EXPECT_EQ(take(1), std::vector{quick_request});
    slow.count_down();
    EXPECT_EQ(take(kSlowJobs), slow_requests);
}

}  // namespace
}  // namespace halfbyte
