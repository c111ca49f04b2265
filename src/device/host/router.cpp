#include <cmath>
#include <numeric>
#include <vector>

#include "base/numbers.h"
#include "device/host/functions.h"
#include "device/host/host_backend.h"
#include "device/host/host_view.h"
#include "device/host/top_k.h"

namespace halfbyte {
namespace {

void apply_sigmoid(std::span<float> values) {
    for (float& value : values) {
        value = sigmoid(value);
    }
}

void apply_root_of_softplus(std::span<float> values) {
    for (float& value : values) {
        value = std::sqrt(softplus(value));
    }
}

float sum_of_best_two(std::span<const float> scores) {
    std::array<std::int32_t, 2> best{};
    choose_top(scores, best);
    return scores[best[0]] + scores[best[1]];
}

void keep_best_groups(std::span<float> scores, int groups, int kept) {
    thread_local std::vector<float> group_scores;
    thread_local std::vector<std::int32_t> best;
    group_scores.resize(groups);
    best.resize(kept);

    const std::size_t size = scores.size() / groups;
    for (int group = 0; group < groups; ++group) {
        group_scores[group] = sum_of_best_two(scores.subspan(group * size, size));
    }
    choose_top(group_scores, best);
    for (int group = 0; group < groups; ++group) {
        if (!std::ranges::binary_search(best, group)) {
            std::ranges::fill(scores.subspan(group * size, size), -kInfinity);
        }
    }
}

void choose_experts(const op::Route& args, std::span<const float> scores,
                    std::span<std::int32_t> experts) {
    thread_local std::vector<float> preferences;
    preferences.assign(scores.begin(), scores.end());
    if (args.bias) {
        std::ranges::transform(scores, at(args.bias, 0), preferences.begin(), std::plus{});
    }
    if (args.top_groups < args.groups) {
        keep_best_groups(preferences, args.groups, args.top_groups);
    }
    choose_top(preferences, experts);
}

void route_row(const op::Route& args, int row) {
    constexpr std::array kScorings = {softmax, apply_sigmoid, apply_root_of_softplus};
    thread_local std::vector<float> scores;

    const auto logits = at(args.logits, row);
    scores.assign(logits.begin(), logits.end());
    kScorings.at(static_cast<std::size_t>(args.scoring))(scores);

    const auto experts = at(args.experts, row);
    const auto weights = at(args.weights, row);
    if (args.table) {
        std::ranges::copy(at(args.table, value_at(args.tokens, row)), experts.begin());
    } else {
        choose_experts(args, scores, experts);
    }
    std::ranges::transform(experts, weights.begin(), [](int expert) { return scores[expert]; });

    const float sum = std::accumulate(weights.begin(), weights.end(), 0.0F) + 1e-20F;
    for (float& weight : weights) {
        weight = (args.normalize ? weight / sum : weight) * args.scale;
    }
}

}  // namespace

void HostBackend::compute(const op::Route& args) {
    for_each_row(args.logits.rows, [&](int row) { route_row(args, row); });
    for (int row = 0; row < args.logits.rows; ++row) {
        if (args.padding && value_at(args.padding, row) != 0) {
            std::ranges::fill(at(args.experts, row), op::kNoExpert);
        } else if (args.load) {
            for (const std::int32_t expert : at(args.experts, row)) {
                ++at(args.load, 0)[expert];
            }
        }
    }
}

}  // namespace halfbyte
