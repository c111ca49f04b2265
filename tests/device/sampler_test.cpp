#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/counter_rng.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {
namespace {

// The mask of a pick that has one.
constexpr std::uint32_t kSomeTokens = 0b1101;

std::vector<float> logs_of(std::vector<float> odds) {
    for (float& value : odds) {
        value = std::log(value) + 3;
    }
    return odds;
}

/// Picks once for each of `picks`, all from the same logits after the same `history`.
std::vector<op::Picked> pick_all(const std::vector<float>& logits,
                                 const std::vector<op::Pick>& picks,
                                 const std::vector<TokenId>& history = {0},
                                 const std::vector<LogitBias>& biases = {}) {
    const auto backend = make_reference_backend();
    const int length = static_cast<int>(history.size());
    const int count = static_cast<int>(picks.size());

    Floats rows = backend->constant(logits, static_cast<int>(logits.size()));
    rows.rows = count;
    rows.row_stride = 0;
    const Ints zero = backend->constant<std::int32_t>({0}, 1);
    const auto output = backend->allocate<op::Picked>(count);
    backend->run(op::Sample{{backend->constant<std::int32_t>({length - 1}, 1), zero, zero, length},
                            rows,
                            backend->constant(picks, 1),
                            backend->constant(biases, 1),
                            backend->constant(history, 1),
                            output,
                            backend->constant<std::uint32_t>({kSomeTokens}, 1)});
    return backend->download(output);
}

std::vector<op::Pick> seeded(op::Pick pick, int count) {
    std::vector<op::Pick> picks(count, pick);
    for (int i = 0; i < count; ++i) {
        picks[i].seed = i / 4;
        picks[i].choice = i % 4;
    }
    return picks;
}

/// A chi-square test that draws from `odds` with these settings follow `wanted`.
void expect_draws(const std::vector<float>& odds, const op::Pick& pick,
                  const std::vector<double>& wanted) {
    constexpr int kDraws = 5000;
    std::vector<int> counts(odds.size());
    for (const op::Picked& picked : pick_all(logs_of(odds), seeded(pick, kDraws))) {
        ++counts.at(picked.token.id);
    }

    const double total = std::reduce(wanted.begin(), wanted.end());
    double chi_square = 0;
    for (std::size_t id = 0; id < counts.size(); ++id) {
        const double expected = kDraws * wanted[id] / total;
        if (expected == 0) {
            EXPECT_EQ(counts[id], 0) << "token " << id;
        } else {
            chi_square += std::pow(counts[id] - expected, 2) / expected;
        }
    }
    EXPECT_LT(chi_square, 16.3);  // 99.9% at three degrees of freedom
}

TEST(Sampler, DrawsFromTheDistributionThatItsSettingsLeave) {
    const std::vector<float> odds = {0.15F, 0.5F, 0.05F, 0.3F};
    expect_draws(odds, {}, {15, 50, 5, 30});
    expect_draws(odds, {.temperature = 0.5F}, {225, 2500, 25, 900});
    expect_draws(odds, {.temperature = 0}, {0, 1, 0, 0});
    expect_draws(odds, {.temperature = 1e-38F}, {0, 1, 0, 0});
    expect_draws(odds, {.temperature = 1e-40F}, {0, 1, 0, 0});
    expect_draws(odds, {.top_k = 2}, {0, 50, 0, 30});
    expect_draws(odds, {.top_k = 9}, {15, 50, 5, 30});
    expect_draws(odds, {.top_p = 0.81F}, {15, 50, 0, 30});
    expect_draws(odds, {.top_p = 0.79F}, {0, 50, 0, 30});
    expect_draws(odds, {.top_p = 0}, {0, 1, 0, 0});
    expect_draws(odds, {.min_p = 0.25F}, {15, 50, 0, 30});
    expect_draws(odds, {.min_p = 1}, {0, 1, 0, 0});
}

TEST(Sampler, MeasuresTopPAfterTopKAndBeforeMinP) {
    const std::vector<float> odds = {0.15F, 0.5F, 0.05F, 0.3F};
    expect_draws(odds, {.top_k = 2, .top_p = 0.6F}, {0, 1, 0, 0});
    expect_draws(odds, {.top_p = 0.6F, .min_p = 0.5F}, {0, 50, 0, 30});
}

TEST(Sampler, BreaksTiesTowardsTheLowerId) {
    const std::vector<float> odds = {0.1F, 0.3F, 0.3F, 0.3F};
    expect_draws(odds, {.temperature = 0}, {0, 1, 0, 0});
    expect_draws(odds, {.top_k = 2}, {0, 1, 1, 0});
    expect_draws(odds, {.top_p = 0.5F}, {0, 1, 1, 0});
}

TEST(Sampler, ShortCutsChangeNoDraw) {
    std::vector<float> logits(500);
    for (std::size_t id = 0; id < logits.size(); ++id) {
        logits[id] = static_cast<float>(6 * CounterRng(1).uniform(id));
    }
    const std::vector<op::Pick> picks = seeded({}, 200);
    const std::vector<op::Picked> picked = pick_all(logits, picks);

    for (std::size_t i = 0; i < picks.size(); ++i) {
        const CounterRng noise = CounterRng(picks[i].seed).fork(picks[i].choice).fork(0);
        std::vector<double> scores(logits.size());
        for (std::size_t id = 0; id < logits.size(); ++id) {
            scores[id] = logits[id] - std::log(-std::log(noise.uniform(id)));
        }
        EXPECT_EQ(picked[i].token.id, std::ranges::max_element(scores) - scores.begin());
    }
}

TEST(Sampler, PenalisesThePromptOnlyForRepetition) {
    const auto greedy = [](const std::vector<float>& logits, op::Pick pick) {
        pick.temperature = 0;
        pick.prompt_length = 1;
        return pick_all(logits, {pick}, {0, 1, 1, 2})[0].token.id;
    };
    EXPECT_EQ(greedy({4, 0, 0, 3}, {.repetition_penalty = 1.5F}), 3);
    EXPECT_EQ(greedy({-1, -9, -9, -1.2F}, {.repetition_penalty = 1.5F}), 3);
    EXPECT_EQ(greedy({4, 0, 0, 3}, {.frequency_penalty = 2, .presence_penalty = 2}), 0);
    EXPECT_EQ(greedy({0, 4, 3.5F, 2}, {.frequency_penalty = 1}), 2);
    EXPECT_EQ(greedy({0, 4, 3.5F, 2}, {.presence_penalty = 1}), 1);
    EXPECT_EQ(greedy({0, 4, 3.5F, 3.2F}, {.presence_penalty = 1}), 3);
}

TEST(Sampler, ReportsLogProbabilitiesFromBeforeBiasAndTemperature) {
    const op::Pick pick = {.first_bias = 1, .biases = 1, .temperature = 0.3F, .top_logprobs = 2};
    const op::Picked picked =
        pick_all(logs_of({0.2F, 0.7F, 0.1F}), {pick}, {0}, {{0, 200}, {2, 100}})[0];

    EXPECT_EQ(picked.token.id, 2);
    EXPECT_NEAR(picked.token.logprob, std::log(0.1), 1e-6);
    EXPECT_EQ(picked.top[0].id, 1);
    EXPECT_NEAR(picked.top[0].logprob, std::log(0.7), 1e-6);
    EXPECT_EQ(picked.top[1].id, 0);
}

TEST(Sampler, PicksNothingFromBrokenLogits) {
    EXPECT_TRUE(pick_all({1, 2}, {op::Pick{}})[0].finite);
    EXPECT_FALSE(pick_all({1, NAN}, {op::Pick{}})[0].finite);
    EXPECT_FALSE(pick_all({INFINITY, 1}, {op::Pick{}})[0].finite);
}

TEST(SamplerMask, ComesBeforeTheCuts) {
    const std::vector<float> odds = {0.05, 0.6, 0.2, 0.1, 0.05};
    expect_draws(odds, {.first_mask_word = 0}, {1, 0, 4, 2, 0});
    expect_draws(odds, {.top_k = 2, .first_mask_word = 0}, {0, 0, 4, 2, 0});
    expect_draws(odds, {.top_p = 0.7, .first_mask_word = 0}, {0, 0, 4, 2, 0});
    expect_draws(odds, {.min_p = 0.4, .first_mask_word = 0}, {0, 0, 4, 2, 0});
    expect_draws(odds, {.temperature = 3e38, .top_k = 4, .first_mask_word = 0}, {1, 0, 1, 1, 0});
}

TEST(SamplerMask, OutranksBiasAndLeavesLogprobs) {
    const op::Pick pick = {.biases = 1, .temperature = 0, .top_logprobs = 1, .first_mask_word = 0};
    const op::Picked picked = pick_all(logs_of({0.1, 0.6, 0.3}), {pick}, {0}, {{1, 100}}).at(0);
    EXPECT_EQ(picked.token.id, 2);
    EXPECT_NEAR(picked.token.logprob, std::log(0.3), 1e-6);
    EXPECT_EQ(picked.top[0].id, 1);
}

}  // namespace
}  // namespace halfbyte
