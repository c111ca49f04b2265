#pragma once

// MoE around its two products: choosing the experts, sorting by them, and adding their results.

#include "base/rounding.h"
#include "device/gpu/kernels/memory.h"
#include "device/gpu/kernels/ranking.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct RouteShared {
    WaveSlots waves;
    std::array<float, kMostExperts> scores;
    std::array<float, kMostExperts> preferences;
    std::array<Standing, kMostExperts> standings;  // of the groups, and then of the experts
    std::array<int, kMostExperts> best;            // best first
    std::array<int, kMostExperts> rising;
};

HALFBYTE_DEVICE int count_better(const Standing* standings, int count, int index) {
    const Standing own = standings[index];
    int better = 0;
#pragma unroll 16
    for (int other = 0; other < count; ++other) {
        better += standings[other] > own ? 1 : 0;
    }
    return better;
}

HALFBYTE_DEVICE void score_experts(const op::Route& args, RouteShared& shared) {
    const int experts = args.logits.width;
    const float* logits = at(args.logits, block().x);
    if (is_given(args.bias)) {
        for (int i = thread(); i < experts; i += kThreads) {
            shared.scores[i] = 1 / (1 + exponential(-logits[i]));
            shared.preferences[i] = shared.scores[i] + at(args.bias, 0)[i];
        }
        return;
    }

    float largest = -kInfinity;
    for (int i = thread(); i < experts; i += kThreads) {
        largest = greater(largest, logits[i]);
    }
    largest = reduce_block(largest, kLargest, shared.waves);
    float sum = 0;
    for (int i = thread(); i < experts; i += kThreads) {
        sum += exponential(logits[i] - largest);
    }
    sum = reduce_block(sum, kAdd, shared.waves);
    for (int i = thread(); i < experts; i += kThreads) {
        shared.scores[i] = exponential(logits[i] - largest) / sum;
        shared.preferences[i] = shared.scores[i];
    }
}

HALFBYTE_DEVICE void keep_best_groups(const op::Route& args, RouteShared& shared) {
    const int size = args.logits.width / args.groups;
    for (int group = thread(); group < args.groups; group += kThreads) {
        float best = -kInfinity;
        float second = -kInfinity;
        for (int i = group * size; i < (group + 1) * size; ++i) {
            second = greater(second, lesser(best, shared.preferences[i]));
            best = greater(best, shared.preferences[i]);
        }
        shared.standings[group] = standing_of(best + second, group);
    }
    barrier();
    for (int i = thread(); i < args.logits.width; i += kThreads) {
        if (count_better(shared.standings.data(), args.groups, i / size) >= args.top_groups) {
            shared.preferences[i] = -kInfinity;
        }
    }
    barrier();
}

/// A block takes a row.
HALFBYTE_DEVICE void route(const op::Route& args, RouteShared& shared) {
    const int top_k = args.experts.width;
    score_experts(args, shared);
    barrier();
    if (args.top_groups < args.groups) {
        keep_best_groups(args, shared);
    }

    for (int i = thread(); i < args.logits.width; i += kThreads) {
        shared.standings[i] = standing_of(shared.preferences[i], i);
    }
    barrier();
    for (int i = thread(); i < args.logits.width; i += kThreads) {
        shared.best[count_better(shared.standings.data(), args.logits.width, i)] = i;
    }
    barrier();
    for (int i = thread(); i < top_k; i += kThreads) {
        int lower = 0;
        for (int other = 0; other < top_k; ++other) {
            lower += shared.best[other] < shared.best[i] ? 1 : 0;
        }
        shared.rising[lower] = shared.best[i];
    }
    barrier();

    for (int i = thread(); i < top_k; i += kThreads) {
        float sum = 0;
        for (int other = 0; other < top_k; ++other) {
            sum += shared.scores[shared.rising[other]];
        }
        const int expert = shared.rising[i];
        const float score = shared.scores[expert];
        at(args.experts, block().x)[i] = expert;
        at(args.weights, block().x)[i] =
            (args.normalize ? score / (sum + 1e-20F) : score) * args.scale;
        if (is_given(args.load)) {
            isa::count_up(at(args.load, 0) + expert, 1);
        }
    }
}

inline constexpr int kOtherRanksExpert = -1;

HALFBYTE_DEVICE int expert_of(const SortUses& args, int row, int place) {
    // The load comes first, so that several can be in flight.
    const int expert =
        load<int>(at(args.chosen, row) + lesser(place, args.chosen.width - 1)) - args.first_expert;
    const int own = expert >= 0 && expert < args.experts ? expert : kOtherRanksExpert;
    return place == args.chosen.width ? args.experts : own;
}

struct SortShared {
    WaveSlots waves;
    std::array<int, kMostExperts + 1> places;
};

/// One block does a counting sort. The order within an expert varies, but changes no row's result.
HALFBYTE_DEVICE void sort_uses(const SortUses& args, SortShared& shared) {
    const auto for_each_use = [&](const auto& visit) {
        constexpr int kAtOnce = 8;
        const int uses = args.chosen.rows * args.uses_of_row;
        for (int first = thread(); first < uses; first += kAtOnce * kThreads) {
            std::array<int, kAtOnce> experts = {};
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                const int use = lesser(first + i * kThreads, uses - 1);
                experts[i] = expert_of(args, use / args.uses_of_row, use % args.uses_of_row);
            }
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                if (const int use = first + i * kThreads;
                    use < uses && experts[i] != kOtherRanksExpert) {
                    visit(use, isa::count_up(&shared.places[experts[i]], 1));
                }
            }
        }
    };
    for (int expert = thread(); expert <= args.experts; expert += kThreads) {
        shared.places[expert] = 0;
    }
    barrier();
    for_each_use([](int /*use*/, int /*place*/) {});
    barrier();

    int uses = 0;
    int groups = 0;
    for (int expert = thread(); expert - thread() <= args.experts; expert += kThreads) {
        const int count = expert <= args.experts ? shared.places[expert] : 0;
        const Prefix first_use = scan_block(count, shared.waves);
        const Prefix first_group = scan_block(divide_up(count, args.group_size), shared.waves);
        if (count > 0) {
            shared.places[expert] = uses + first_use.before;
        }
        UseGroup* group = args.groups + groups + first_group.before;
        for (int done = 0; done < count; done += args.group_size) {
            *group++ = {expert, shared.places[expert] + done,
                        lesser(args.group_size, count - done)};
        }
        uses += first_use.total;
        groups += first_group.total;
    }
    for (int group = groups + thread(); group < args.most_groups; group += kThreads) {
        args.groups[group] = {};
    }
    barrier();
    for_each_use([&](int use, int place) { store(args.uses + place, use); });
}

/// The grid is (rows, pieces).
HALFBYTE_DEVICE void add_experts(const AddExperts& args, Nothing& /*shared*/) {
    const SortUses& sorted = args.sorted;
    const int row = block().x;
    const int column = (block().y * kThreads + thread()) * kPiece;
    if (column >= args.output.width) {
        return;
    }
    Piece sums = {};
    constexpr int kAtOnce = 9;
    for (int first = 0; first < sorted.uses_of_row; first += kAtOnce) {
        std::array<bool, kAtOnce> counts = {};
        std::array<float, kAtOnce> weights = {};
        std::array<Words, kAtOnce> results = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int place = lesser(first + i, sorted.uses_of_row - 1);
            counts[i] = expert_of(sorted, row, place) != kOtherRanksExpert && place == first + i;
            weights[i] =
                load<float>(at(args.weights, row) + lesser(place, sorted.chosen.width - 1));
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (counts[i]) {
                results[i] = load<Words>(at(args.results, row * sorted.uses_of_row + first + i) +
                                         2 * column);
            }
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            if (counts[i]) {
                add_to(sums, widen_bf16(results[i]),
                       first + i < sorted.chosen.width ? weights[i] : 1);
            }
        }
    }
    store_piece(at(args.output, row) + column, sums);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
