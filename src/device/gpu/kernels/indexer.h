#pragma once

// The indexer's choice among the keys that `score_keys` has scored.

#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/memory.h"
#include "device/gpu/kernels/ranking.h"

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/scores.h"
#else
#include "device/gpu/kernels/amd/scores.h"
#endif

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A block takes a row.
HALFBYTE_DEVICE void select_keys(const IndexKeys& args, TopShared& shared) {
    const Context context(args.batch, block().x);
    const int keys = context.keys;
    const auto slot_of = [&](int key) {
        return static_cast<int>(context.slot(args.batch.first_key + key));
    };
    int* selected = at(args.selected, block().x);
    if (keys <= args.selected.width) {
        for (int key = thread(); key < keys; key += kThreads) {
            store(selected + key, slot_of(key));
        }
        return;
    }

    const float* scores = at(args.scores, block().x);
    const Standing cutoff = find_cutoff(scores, keys, args.selected.width, shared);

    // In each turn, a wave writes out what is chosen from a stretch of its own.
    const int own = wave() * kBatch * kLanes + lane();
    auto next = load_batch(scores, keys, own, kLanes);
    for (int first = own; first - own < keys; first += kBatch * kThreads) {
        const auto values = next;
        next = load_batch(scores, keys, first + kBatch * kThreads, kLanes);

        std::array<int, kBatch> places = {};
        int count = 0;
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
            const int key = first + i * kLanes;
            const bool is_chosen = key < keys && standing_of(values[i], key) >= cutoff;
            const std::uint64_t votes = isa::ballot(is_chosen);
            places[i] =
                is_chosen ? count + __builtin_popcountll(votes & ((1ULL << lane()) - 1)) : -1;
            count += __builtin_popcountll(votes);
        }
        const Prefix waves = scan_waves(count, shared.waves);
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
            if (places[i] >= 0) {
                store(selected + waves.before + places[i], slot_of(first + i * kLanes));
            }
        }
        selected += waves.total;
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
