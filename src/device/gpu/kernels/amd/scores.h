#pragma once

// The indexer's score of every key that a row sees, on AMD's chips.

#include "base/rounding.h"
#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/amd/cached.h"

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
            real ? query_piece(args.queries, row, head, i % pieces * kPiece) : Words{};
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
        return at(args.keys, context.slot(args.batch.first_key + lesser(key, context.keys - 1)));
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

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
