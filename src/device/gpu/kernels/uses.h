#pragma once

// Hands rows to their experts, and adds the experts' results.

#include "base/rounding.h"
#include "device/gpu/arguments/experts.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE bool is_held(const Choices& choices, int expert) {
    return expert >= choices.first_expert && expert < choices.first_expert + choices.experts;
}

/// The shared expert has the place after the chosen ones.
HALFBYTE_DEVICE void note_use(const UseLists& lists, int use) {
    const Choices& choices = lists.choices;
    const int rows = choices.chosen.rows;
    const int row = use / choices.uses_of_row;
    const int place = use % choices.uses_of_row;
    const int expert = load<int>(at(choices.chosen, row) + lesser(place, choices.chosen.width - 1));
    if (place == choices.chosen.width) {
        store(lists.uses + choices.experts * rows + row, use);
    } else if (is_held(choices, expert)) {
        const int own = expert - choices.first_expert;
        store(lists.uses + own * rows + isa::count_up(lists.counts + own, 1), use);
    }
}

/// The last of the `blocks` that have noted uses cuts the lists into groups.
HALFBYTE_DEVICE void group_uses(const UseLists& lists, int blocks, WaveSlots& shared) {
    if (blocks == 1) {
        isa::finish_stores();
        barrier();
    } else if (!is_last_to_arrive(lists.counts + kMostExperts, blocks, shared)) {
        return;
    }
    const Choices& choices = lists.choices;
    const int rows = choices.chosen.rows;
    const int shared_uses = choices.uses_of_row > choices.chosen.width ? rows : 0;

    // The shared expert's groups come first: they are full, and as guests they take the longest.
    int groups = 0;
    for (int turn = thread(); turn - thread() <= choices.experts; turn += isa::threads()) {
        const int expert = turn == 0 ? choices.experts : turn - 1;
        int count = turn == 0 ? shared_uses : 0;
        if (expert < choices.experts) {
            count = isa::take_count(lists.counts + expert);
        }
        const Prefix earlier = scan_block(divide_up(count, lists.group_size), shared);
        UseGroup* group = lists.groups + groups + earlier.before;
        for (int done = 0; done < count; done += lists.group_size) {
            *group++ = {expert, expert * rows + done, lesser(lists.group_size, count - done)};
        }
        groups += earlier.total;
    }
    for (int group = groups + thread(); group < lists.most_groups; group += isa::threads()) {
        lists.groups[group] = {};
    }
}

/// A thread takes a use.
HALFBYTE_DEVICE void list_uses(const UseLists& args, WaveSlots& shared) {
    const Choices& choices = args.choices;
    if (const int use = block().x * kThreads + thread();
        use < choices.chosen.rows * choices.uses_of_row) {
        note_use(args, use);
    }
    group_uses(args, isa::blocks_in_x(), shared);
}

/// A piece of a row's weighted sum. No load waits for another: what an expert of another rank has
/// not written is read too, and dropped.
HALFBYTE_DEVICE Piece add_experts(const ExpertResults& args, int row, int column) {
    constexpr int kAtOnce = kPiecesInFlight + 1;  // and the shared expert's
    const Choices& choices = args.choices;
    const int top_k = choices.chosen.width;
    const std::byte* results =
        at(args.results, std::int64_t{row} * choices.uses_of_row) + 2 * column;

    const float shared_weight =
        is_given(args.shared_gate) ? sigmoid(load<float>(at(args.shared_gate, row))) : 1;

    Piece sum = {};
    for (int first = 0; first < choices.uses_of_row; first += kAtOnce) {
        std::array<Words, kAtOnce> pieces = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            pieces[i] = load<Words>(results + lesser(first + i, choices.uses_of_row - 1) *
                                                  args.results.row_bytes);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            const int place = lesser(first + i, top_k - 1);
            const bool is_shared = first + i >= top_k;
            const bool is_own = is_held(choices, load<int>(at(choices.chosen, row) + place));
            const auto weight = load<float>(at(args.weights, row) + place);
            const bool counts = is_shared ? first + i < choices.uses_of_row : is_own;
            add_to(sum, widen_bf16(counts ? pieces[i] : Words{}),
                   is_shared ? shared_weight : weight);
        }
    }
    return sum;
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
