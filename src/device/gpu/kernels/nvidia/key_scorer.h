#pragma once

// The scores of attention on NVIDIA's chips. A wave takes 16 of a stage's keys, and of those the
// columns under one of FP8's scales and a quarter of the RoPE key.

#include "device/gpu/kernels/nvidia/token_rows.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

template <int kHeads>
struct ScoreShares {
    /// A head's scores are turned by 8 places for each pair of heads before it, to spread the
    /// banks.
    HALFBYTE_DEVICE float& of(int share, int head, int key) {
        return scores[share][head][static_cast<Word>(key + head / 2 * 8) % kStageKeys];
    }

    std::array<std::array<std::array<float, kStageKeys>, kHeads>, kScaleGroups> scores;
};

template <TokenLayout kLayout, int kHeads>
class KeyScorer {
public:
    static constexpr bool kFp8 = is_fp8(kLayout);

    HALFBYTE_DEVICE KeyScorer(const AttendKeys& args, const Portion& portion) : args_(args) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int head = portion.head(tile * kTileHeads + held_row(0));
#pragma unroll
            for (int part = 0; part < kParts; ++part) {
                const int column = lesser(column_of(part), args.keys.width - kPartColumns);
                queries_[part][tile] =
                    query_operands<kFp8>(at(args.queries.values, portion.row, head, column));
            }
        }
    }

    HALFBYTE_DEVICE void score(const TokenStage<kFp8>& tokens, const RopeQueries<kHeads>& turned,
                               ScoreShares<kHeads>& shares) const {
        const Token<kFp8>& token = tokens[first_key() + lane() % kTile];
        std::array<Float4, kTiles> scores = {};
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
            if (has_column<kLayout>(args_.keys, column_of(part))) {
                const RowOperands keys = key_operands(token, column_of(part));
#pragma unroll
                for (int tile = 0; tile < kTiles; ++tile) {
                    scores[tile] = multiply_heads(keys, queries_[part][tile], scores[tile]);
                }
            }
        }

        if (kFp8 && has_column<kLayout>(args_.keys, column_of(0))) {
            const float upper = tokens[first_key() + held_row(0)].scales[share()] * kFp8Lift;
            const float lower = tokens[first_key() + held_row(1)].scales[share()] * kFp8Lift;
#pragma unroll
            for (Float4& some : scores) {
                some *= Float4{upper, upper, lower, lower};
            }
        }

        if (has_column<kLayout>(args_.rope, share() * kTile)) {
            const Words rope =
                isa::load_matrices<false>(&token.rope[share() * kTile + lane() / kTile * kPiece]);
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                const Words* pieces = &turned.pieces[tile * kTileHeads + held_row(0)][2 * share()];
                const Word* pairs = reinterpret_cast<const Word*>(pieces) + held_piece();
                scores[tile] = isa::mma_m16n8k16_bf16(rope, {pairs[0], pairs[4]}, scores[tile]);
            }
        }

#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            shares.of(share(), held_head(i / 4, i), first_key() + held_row(i % 4 / 2)) =
                scores[i / 4][i % 4];
        }
    }

private:
    static constexpr int kTiles = kHeads / kTileHeads;
    static constexpr int kPartColumns = 2 * kTile;
    static constexpr int kParts = kCacheScaleWidth / kPartColumns;
    static_assert(kWaves == kStageKeys / kTile * kScaleGroups);

    static HALFBYTE_DEVICE int first_key() { return wave() % 2 * kTile; }
    static HALFBYTE_DEVICE int share() { return wave() / 2; }

    static HALFBYTE_DEVICE int column_of(int part) {
        return share() * kCacheScaleWidth + part * kPartColumns;
    }

    const AttendKeys& args_;
    std::array<std::array<HeadOperands, kTiles>, kParts> queries_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
