#pragma once

// The scores of attention on AMD's chips, as far as one wave has a share in them.

#include "device/gpu/kernels/amd/token_chunks.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

/// What the score of each listed key starts from: minus infinity past the last.
struct KeyMasks {
    template <int kBlockThreads = kThreads>
    HALFBYTE_DEVICE void fill(int keys, int end) {
#pragma unroll 1
        for (int key = thread(); key < end; key += kBlockThreads) {
            isa::write_shared(&masks[key], key < keys ? 0 : -kInfinity);
        }
    }

    alignas(Sums) std::array<float, SlotList::kKeys> masks;
};

/// Through which each lane gets the scores that the same lane of every wave has found.
template <int kTiles>
struct ScoreShares {
    HALFBYTE_DEVICE void put(Sums share) { isa::write_shared(&shares[thread()], share); }

    HALFBYTE_DEVICE std::array<Sums, kTiles> add_shares() const {
        std::array<Sums, kTiles> scores = {};
#pragma unroll
        for (int wave = 0; wave < kWaves; ++wave) {
            const auto share = isa::read_shared<Sums>(&shares[wave * kLanes + lane()]);
            Sums& total = scores[wave % kTiles];
            total = wave < kTiles ? share : total + share;
        }
        return scores;
    }

    std::array<Sums, kThreads> shares;
};

/// The lane's pieces that meet a key's chunks from `first_chunk` on. Zeros meet what fills them up.
template <TokenLayout kLayout, int kPieces>
HALFBYTE_DEVICE std::array<Words, kPieces> load_queries(const AttendKeys& args,
                                                        const Portion& portion, int first_chunk) {
    constexpr int kChunkColumns = TokenStage<kLayout>::kChunkColumns;
    constexpr int kChunkPieces = kChunkColumns / 4 / kPiece;
    const int head = portion.head(held_row(0));
    std::array<Words, kPieces> pieces = {};
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
        const int column = (first_chunk + i / kChunkPieces) * kChunkColumns +
                           (held_piece() * kChunkPieces + i % kChunkPieces) * kPiece;
        const bool is_there = is_full(kLayout) || column < args.keys.width;
        const auto piece =
            load<Words>(at(args.queries.values, portion.row, head, is_there ? column : 0));
        pieces[i] = is_there ? piece : Words{};
    }
    return pieces;
}

template <TokenLayout kLayout>
class KeyScorer {
public:
    using Stage = TokenStage<kLayout>;

    struct Keys {
        Sums masks;
        std::array<Words, Stage::kOwnRopeChunks> rope;
        std::array<Words, Stage::kOwnChunks> columns;
        std::array<Sums, Stage::kOwnChunks / 2> scales;
    };

    HALFBYTE_DEVICE KeyScorer(const AttendKeys& args, const Portion& portion)
        : args_(args),
          queries_(load_queries<kLayout, kQueryPieces>(args, portion, own_.chunk(0))) {}

    HALFBYTE_DEVICE void take(const RopeQueries<kTile>& turned) {
#pragma unroll
        for (int i = 0; i < Stage::kOwnRopeChunks; ++i) {
            const int piece = 4 * (own_.rope_chunk(i) % Stage::kRopeChunks) + held_piece();
            rope_queries_[i] = isa::read_shared<Words>(&turned.pieces[held_row(0)][piece]);
        }
    }

    HALFBYTE_DEVICE Keys read(const Stage& stage, const KeyMasks& masks, int first_key) const {
        const auto& tile = stage.tiles[own_.tile];
        const int place = place_in_chunk(own_.tile, held_row(0), held_piece() * sizeof(Words));
        const float* mask = &masks.masks[first_key] + own_.tile * kTile + sum_row(0);
        Keys keys = {.masks = isa::read_shared<Sums>(mask)};
#pragma unroll
        for (int i = 0; i < Stage::kOwnRopeChunks; ++i) {
            keys.rope[i] =
                isa::read_shared<Words>(&tile.rope[own_.rope_chunk(i) % Stage::kRopeChunks][place]);
        }
#pragma unroll
        for (int i = 0; i < Stage::kOwnChunks; ++i) {
            keys.columns[i] = isa::read_shared<Words>(&tile.columns[own_.chunk(i)][place]);
            if constexpr (kFp8) {
                keys.scales[i / 2] =
                    stage.read_scales(own_.chunk(i) * Stage::kChunkColumns, own_.tile);
            }
        }
        return keys;
    }

    HALFBYTE_DEVICE Sums score(const Keys& keys) const {
        Sums scores = keys.masks;
#pragma unroll
        for (int i = 0; i < Stage::kOwnRopeChunks; ++i) {
            if (has_rope_chunk(i)) {
                multiply_bf16({keys.rope[i]}, {rope_queries_[i]}, scores);
            }
        }

        // The pieces of two chunks, which in FP8 lie under one scale.
        constexpr int kRun = 2 * kChunkPieces;
        std::array<Sums, Stage::kOwnChunks / 2> groups = {};
        using Stored = Registers<2 * Stage::kValueBytes>;
        const auto pieces = std::bit_cast<std::array<Stored, kQueryPieces>>(keys.columns);
        for_each_in_bf16<kFp8, kRun>(
            pieces,
            [&](int i) {
                const int column = own_.chunk(i / kChunkPieces) * Stage::kChunkColumns;
                return !kSkipsPadding || has_column<kLayout>(args_.keys, column);
            },
            [&](int i, const Registers<4>& piece) {
                multiply_bf16({std::bit_cast<Words>(piece)}, {queries_[i]},
                              kFp8 ? groups[i / kRun] : scores);
            });
        if constexpr (kFp8) {
#pragma unroll
            for (int i = 0; i < Stage::kOwnChunks / 2; ++i) {
                scores = isa::multiply_add(groups[i], keys.scales[i], scores);
            }
        }
        return scores;
    }

private:
    static constexpr bool kFp8 = Stage::kFp8;
    static constexpr int kChunkPieces = Stage::kChunkColumns / 4 / kPiece;  // that a lane holds
    static constexpr int kQueryPieces = Stage::kOwnChunks * kChunkPieces;

    HALFBYTE_DEVICE bool has_rope_chunk(int index) const {
        static_assert(kSkipsPadding || Stage::kRopeChunks % Stage::kShares == 0);
        const int chunk = own_.rope_chunk(index);
        return !kSkipsPadding || (chunk < Stage::kRopeChunks &&
                                  has_column<kLayout>(args_.rope, chunk * kChunkBytes / 2));
    }

    const AttendKeys& args_;
    WaveShare<kLayout> own_;
    std::array<Words, kQueryPieces> queries_;
    std::array<Words, Stage::kOwnRopeChunks> rope_queries_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
