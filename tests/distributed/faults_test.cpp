#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "device/trace/forwarding_backend.h"
#include "distributed/spread_model.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using namespace std::chrono_literals;
using Meddle = std::function<void(const op::Sample&, Backend&)>;

class MeddlingBackend final : public ForwardingBackend {
public:
    explicit MeddlingBackend(Meddle meddle)
        : ForwardingBackend(cpu_device(0)), meddle_(std::move(meddle)) {}

private:
    void execute(const AnyOp& call) override {
        if (const auto* sample = std::get_if<op::Sample>(&call)) {
            meddle_(*sample, device());
        }
        device().run(call);
    }

    Meddle meddle_;
};

/// Two ranks, of which the second does something before it samples.
Spread with_odd_rank(const Meddle& meddle) {
    return {.layout = {.tp = 2},
            .make_device =
                [meddle](int rank) {
                    return rank == 1 ? std::make_unique<MeddlingBackend>(meddle) : cpu_device(rank);
                },
            .timeout = 500ms};
}

const Request kShortRequest = {.prompt = {1, 2, 3}, .max_new_tokens = 1};

TEST(Faults, RanksThatWouldPickDifferentlyGoOnFromTheSameTokens) {
    Spread odd = with_odd_rank([](const op::Sample& sample, Backend& device) {
        std::vector<op::Pick> picks = device.download(sample.picks);
        for (op::Pick& pick : picks) {
            ++pick.seed;
        }
        device.upload(picks, sample.picks);
    });
    odd.sizing.speculation = mtp(3);
    odd.timeout = 60s;
    const std::vector<Request> requests(
        2, {.prompt = {1, 2, 3}, .sampling = {.temperature = 4}, .max_new_tokens = 30});
    const std::vector<Update> results = SpreadModel(odd).model.run(requests);
    ASSERT_FALSE(results[0].tokens == results[1].tokens) << "the odd rank decided nothing";

    // A rank that had gone on from a token of its own would have spoilt all that follows.
    SpreadModel sound({odd.layout});
    for (const Update& result : results) {
        Request again = {.prompt = {1, 2, 3}, .score_prompt = true};
        std::ranges::transform(result.tokens, std::back_inserter(again.prompt), &ScoredToken::id);
        const std::vector<ScoredToken> scores = sound.model.run(again).prompt_scores;
        EXPECT_TRUE(std::ranges::equal(std::span(scores).subspan(2), result.tokens));
    }
}

TEST(Faults, ARankThatFailsEndsRequestsWithItsCause) {
    SpreadModel spread(with_odd_rank([](const auto&, auto&) { fail("the device is on fire"); }));
    const Update result = spread.model.run(kShortRequest);

    EXPECT_EQ(result.finish, Finish::error);
    EXPECT_EQ(spread.model.stats().failure, "rank 1: the device is on fire");
}

TEST(Faults, ARankThatIsStuckIsNamed) {
    std::promise<void> release;
    const std::shared_future<void> released = release.get_future();
    SpreadModel spread(with_odd_rank([&](const auto&, auto&) { released.wait(); }));
    const Update result = spread.model.run(kShortRequest);
    release.set_value();

    EXPECT_EQ(result.finish, Finish::error);
    EXPECT_THAT(result.error, testing::HasSubstr("rank 1 is stuck"));
}

TEST(Faults, ARankThatSleepsWhileItsGpuWorksIsStuckOnlyAfterTheLongestWait) {
    const auto on_gpus = [](const Meddle& meddle, std::chrono::milliseconds longest_wait) {
        Spread spread = with_odd_rank(meddle);
        spread.gpus = {[](int /*rank*/) { return std::nullopt; }, longest_wait};
        return spread;
    };
    SpreadModel slow(on_gpus([](const auto&, auto&) { std::this_thread::sleep_for(1s); }, 60s));
    EXPECT_EQ(slow.model.run(kShortRequest).finish, Finish::length);

    std::promise<void> release;
    const std::shared_future<void> released = release.get_future();
    SpreadModel hung(on_gpus([&](const auto&, auto&) { released.wait(); }, 500ms));
    const Update result = hung.model.run(kShortRequest);
    release.set_value();
    EXPECT_THAT(result.error, testing::HasSubstr("rank 1 is stuck: it has done nothing for 1 s"));
}

TEST(Faults, ARankThatIsOnlyBusyOrIdleIsHealthy) {
    SpreadModel spread(with_odd_rank([](const auto&, auto&) {
        for (const auto end = std::chrono::steady_clock::now() + 1s;
             std::chrono::steady_clock::now() < end;) {
        }
    }));
    EXPECT_EQ(spread.model.run(kShortRequest).finish, Finish::length);
    std::this_thread::sleep_for(800ms);
    EXPECT_EQ(spread.model.stats().failure, std::nullopt);
}

TEST(Faults, ARankThatCannotLoadStopsTheOthers) {
    const auto make_device = [](int rank) {
        return rank == 2 ? (fail("no such device"), nullptr) : cpu_device(rank);
    };
    EXPECT_EQ(error_of([&] { SpreadModel({.layout = {.tp = 4}, .make_device = make_device}); }),
              "rank 2: no such device");
}

}  // namespace
}  // namespace halfbyte
