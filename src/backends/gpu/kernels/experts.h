#pragma once

// MoE around its two products: choosing the experts, sorting by them, and adding their results.

#include "backends/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct RouteShared {
    WaveSlots waves;
    std::array<float, kMostExperts> scores;
    std::array<float, kMostExperts> preferences;
    std::array<float, kMostExperts> group_scores;
    std::array<int, kMostExperts> best;  // best first
    std::array<int, kMostExperts> rising;
};

HALFBYTE_DEVICE int count_better(const float* scores, int count, int index) {
    const Standing own = standing_of(scores[index], index);
    int better = 0;
    for (int other = 0; other < count; ++other) {
        better += standing_of(scores[other], other) > own ? 1 : 0;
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
        shared.group_scores[group] = best + second;
    }
    barrier();
    for (int i = thread(); i < args.logits.width; i += kThreads) {
        if (count_better(shared.group_scores.data(), args.groups, i / size) >= args.top_groups) {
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
        shared.best[count_better(shared.preferences.data(), args.logits.width, i)] = i;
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
    if (place == args.chosen.width) {
        return args.experts;
    }
    const int expert = load<int>(at(args.chosen, row) + place) - args.first_expert;
    return expert >= 0 && expert < args.experts ? expert : kOtherRanksExpert;
}

struct SortShared {
    WaveSlots waves;
    std::array<int, kMostExperts + 1> places;
};

/// One block does a counting sort. The order within an expert varies, but changes no row's result.
HALFBYTE_DEVICE void sort_uses(const SortUses& args, SortShared& shared) {
    const auto for_each_use = [&](const auto& visit) {
        for (int use = thread(); use < args.chosen.rows * args.uses_of_row; use += kThreads) {
            const int expert = expert_of(args, use / args.uses_of_row, use % args.uses_of_row);
            if (expert != kOtherRanksExpert) {
                visit(use, isa::count_up(&shared.places[expert], 1));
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
    for (int place = 0; place < sorted.uses_of_row; ++place) {
        if (expert_of(sorted, row, place) != kOtherRanksExpert) {
            const std::byte* result = at(args.results, row * sorted.uses_of_row + place);
            add_to(sums, widen_bf16(load<Words>(result + 2 * column)),
                   place < sorted.chosen.width ? load<float>(at(args.weights, row) + place) : 1);
        }
    }
    store_piece(at(args.output, row) + column, sums);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
