#pragma once

// The indexer scores every key that a row sees, and then selects the best.

#include "backends/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kIndexParts = kMostIndexWidth / kMxBlock;

struct ScoreShared {
    std::array<std::array<Words, kMostIndexWidth / kPiece + 1>, kMostIndexHeads> queries;
    std::array<float, kMostIndexHeads> weights;
};

HALFBYTE_DEVICE void stage_index_queries(const IndexKeys& args, int row, ScoreShared& shared) {
    const int pieces = args.keys.width / kPiece;
    for (int i = thread(); i < round_up(args.queries.heads, kTile) * pieces; i += kThreads) {
        const int head = i / pieces;
        const bool real = head < args.queries.heads;
        shared.queries[head][i % pieces] =
            real ? narrow(load_piece(at(args.queries, row, head) + i % pieces * kPiece)) : Words{};
        if (i % pieces == 0) {
            shared.weights[head] = real ? load<float>(at(args.head_weights, row) + head) : 0;
        }
    }
    barrier();
}

/// Of 16 keys, in every row of the result. FP8 codes are multiplied as they are, which is exact.
HALFBYTE_DEVICE Sums score_tile(const IndexKeys& args,
                                const std::array<const std::byte*, kHeld>& vectors,
                                const ScoreShared& shared) {
    const CacheView& cache = args.keys;
    std::array<Fragment, kIndexParts> keys = {};
#pragma unroll
    for (int i = 0; i < kIndexParts * kHeld; ++i) {
        const int column = i / kHeld * kMxBlock + held_piece() * kPiece;
        if (column < cache.width) {
            const Words stored = load_cached(vectors[i % kHeld], cache.width, cache.fp8, column);
            keys[i / kHeld][i % kHeld] = cache.fp8 ? fp8_to_bf16(stored[0], stored[1], 1) : stored;
        }
    }

    Sums scores = {};
    for (int head = 0; head < args.queries.heads; head += kTile) {
        Sums dots = {};
#pragma unroll
        for (int part = 0; part < kIndexParts; ++part) {
            if (part * kMxBlock < cache.width) {
                Fragment queries = {};
#pragma unroll
                for (int i = 0; i < kHeld; ++i) {
                    queries[i] = shared.queries[head + held_row(i)][4 * part + held_piece()];
                }
                multiply_bf16(queries, keys[part], dots);
            }
        }
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
            scores[i] += shared.weights[head + sum_row(i)] * greater<float>(0, dots[i]);
        }
    }
    return total_columns(scores);
}

/// The grid is (any number, rows). The host does not know a row's length, so its blocks take turns.
HALFBYTE_DEVICE void score_keys(const IndexKeys& args, ScoreShared& shared) {
    constexpr int kBlockKeys = kWaves * kTile;
    const int row = block().y;
    const Context context(args.batch, row);
    if (context.keys <= args.selected.width || block().x * kBlockKeys >= context.keys) {
        return;
    }
    stage_index_queries(args, row, shared);

    const auto vector_of = [&](int key) {
        return at(args.keys.slots,
                  context.slot(args.batch.first_key + lesser(key, context.keys - 1)));
    };
    for (int first = block().x * kBlockKeys + wave() * kTile; first < context.keys;
         first += isa::blocks_in_x() * kBlockKeys) {
        std::array<const std::byte*, kHeld> vectors = {};
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
            vectors[i] = vector_of(first + held_row(i));
        }
        const Sums scores = score_tile(args, vectors, shared);
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
            if (const int key = first + sum_column(i); sum_row(i) == 0 && key < context.keys) {
                const float scale =
                    args.keys.fp8 ? load<float>(vector_of(key) + args.keys.width) : 1;
                store(at(args.scores, row) + key, scores[i] * scale);
            }
        }
    }
}

/// A block takes a row. Each wave writes out what is chosen from one stretch of the keys.
HALFBYTE_DEVICE void select_keys(const IndexKeys& args, TopShared& shared) {
    const int keys = Context(args.batch, block().x).keys;
    int* selected = at(args.selected, block().x);
    if (keys <= args.selected.width) {
        for (int key = thread(); key < keys; key += kThreads) {
            store(selected + key, key);
        }
        return;
    }

    const float* scores = at(args.scores, block().x);
    const Standing cutoff = find_cutoff(scores, keys, args.selected.width, shared);
    const auto is_chosen = [&](int key) {
        return key < keys && standing_of(load<float>(scores + key), key) >= cutoff;
    };
    const int stretch = round_up(divide_up(keys, kWaves), kLanes);
    const int first = wave() * stretch + lane();
    const int end = lesser((wave() + 1) * stretch, keys);

    int count = 0;
    for (int key = first; wave_is_below(key, end); key += kLanes) {
        count += __builtin_popcountll(isa::ballot(is_chosen(key)));
    }
    int place = scan_waves(count, shared.waves).before;
    for (int key = first; wave_is_below(key, end); key += kLanes) {
        const std::uint64_t votes = isa::ballot(is_chosen(key));
        if ((votes >> lane() & 1) != 0) {
            store(selected + place + __builtin_popcountll(votes & ((1ULL << lane()) - 1)), key);
        }
        place += __builtin_popcountll(votes);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
