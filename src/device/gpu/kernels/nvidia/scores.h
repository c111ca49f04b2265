#pragma once

// The indexer's score of every key that a row sees, on NVIDIA's chips.
//
// Up to eight neighbouring rows of one sequence share each stage of keys. A wave keeps one row's
// queries in its registers, and where there are fewer rows than waves, those divide the keys.

#include "device/gpu/arguments/indexer.h"
#include "device/gpu/kernels/nvidia/cached.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

static_assert(kSharedRows == kWaves);

inline constexpr int kScoredKeys = kWaves * kTile;  // in a stage
inline constexpr int kIndexParts = kMostIndexWidth / kMxBlock;

template <bool kFp8, int kHeads>
struct ScoreShared {
    static constexpr int kResidentBlocks = kHeads <= 32 ? 2 : 1;
    static constexpr int kStages = kFp8 ? 4 : 2;

    // The 16 bytes more hold FP8's scale, and spread a column over the banks.
    using Key = std::array<std::byte, (kFp8 ? 1 : 2) * kMostIndexWidth + sizeof(Words)>;
    using Stage = std::array<Key, kScoredKeys>;

    alignas(Words) std::array<Stage, kStages> stages;
    std::array<const std::byte*, kScoredKeys> vectors;

    // Of each wave's row.
    std::array<float*, kWaves> scores;
    std::array<std::array<float, kHeads>, kWaves> weights;
};

/// The rows from the block's own that it scores. None, if an earlier row's block does.
HALFBYTE_DEVICE int count_shared_rows(const Batch& batch) {
    const int row = block().y;
    const int other = row - row % kSharedRows + lane() % kSharedRows;
    const bool shares = other < batch.positions.rows &&
                        *at(batch.first_pages, other) == *at(batch.first_pages, row);
    const std::uint64_t sharing = isa::ballot(shares && lane() < kSharedRows);
    const int place = row % kSharedRows;
    const bool follows = place > 0 && (sharing >> (place - 1) & 1) != 0;
    return follows ? 0 : std::countr_one(sharing >> place);
}

template <bool kFp8, int kHeads>
class Scorer {
public:
    using Shared = ScoreShared<kFp8, kHeads>;

    /// The grid is (any number, rows). The host does not know a row's length, so its blocks take
    /// turns.
    static HALFBYTE_DEVICE void score(const IndexKeys& args, Shared& shared) {
        const int rows = count_shared_rows(args.batch);
        if (rows == 0) {
            return;
        }
        const int position =
            *at(args.batch.positions, block().y + lesser(lane() % kSharedRows, rows - 1));
        const int keys = reduce_lanes<kSharedRows>(position, kLargest) + 1 - args.batch.first_key;
        if (keys > args.selected.width && first_key_of(0) < keys) {
            Scorer(args, shared, rows, keys).run();
        }
    }

private:
    static constexpr int kTiles = kHeads / 8;
    static constexpr int kStages = Shared::kStages;
    using Stage = typename Shared::Stage;

    HALFBYTE_DEVICE Scorer(const IndexKeys& args, Shared& shared, int rows, int keys)
        : args_(args), shared_(shared), keys_(keys), rows_(rows), context_(args.batch, block().y) {}

    static HALFBYTE_DEVICE int first_key_of(int stage) {
        return (block().x + stage * isa::blocks_in_x()) * kScoredKeys;
    }

    HALFBYTE_DEVICE void run() {
        // So many waves take the same keys, each for its own row.
        const int team = static_cast<int>(std::bit_ceil<Word>(rows_));
        const int member = wave() & (team - 1);
        const int row = block().y + lesser(member, rows_ - 1);
        const int first_tile = wave() - member;
        const int end_tile = member < rows_ ? first_tile + team : 0;

        if (lane() == 0) {
            shared_.scores[wave()] = at(args_.scores, row);
        }

        look_up(0);
#pragma unroll 1
        for (int stage = 0; stage < kStages - 1; ++stage) {
            fetch(stage);
        }
        load_queries(row);
        for (int stage = 0; first_key_of(stage) < keys_; ++stage) {
            isa::wait_for_copies<kStages - 2>();
            barrier();
            fetch(stage + kStages - 1);
#pragma unroll 1
            for (int tile = first_tile; tile < end_tile; ++tile) {
                score_tile(&shared_.stages[stage % kStages][tile * kTile],
                           first_key_of(stage) + tile * kTile);
            }
        }
    }

    static HALFBYTE_DEVICE int own_key() {
        const int own_thread = isa::afresh(thread());
        return own_thread / kLanes * kTile + own_thread % kTile;
    }

    /// A wave fetches a tile of keys, whose pages its lanes have looked up a stage ahead.
    HALFBYTE_DEVICE void look_up(int stage) {
        pending_.look_up(
            context_, args_.batch.first_key + lesser(first_key_of(stage) + own_key(), keys_ - 1));
    }

    HALFBYTE_DEVICE void fetch(int stage) {
        constexpr int kBytes = kFp8 ? 4 : 8;  // an FP8 vector is aligned to no more
        if (first_key_of(stage) < keys_) {
            const std::byte* own = at(args_.keys, pending_.slot(context_));
            look_up(stage + 1);

            const int own_thread = isa::afresh(thread());
            const int first_key = own_thread / kLanes * kTile;
            const int place = own_thread % kLanes;
            auto* keys = &shared_.stages[stage % kStages][first_key];
            auto* vectors = &shared_.vectors[first_key];
            isa::sync_wave();
            if (place < kTile) {
                vectors[place] = own;
            } else if constexpr (kFp8) {
                isa::copy_async<4>(&keys[place % kTile][kMostIndexWidth], own + args_.keys.width);
            }
            isa::sync_wave();
#pragma unroll 1
            for (int first = 0; first < kTile; first += 4) {
                const std::array from = {vectors[first], vectors[first + 1], vectors[first + 2],
                                         vectors[first + 3]};
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    isa::copy_async<kBytes>(&keys[first + i][place * kBytes],
                                            from[i] + place * kBytes, 4 * place < args_.keys.width);
                }
            }
        }
        isa::commit_copies();
    }

    /// Heads past the last repeat it, with a weight of zero. So do values, whose keys are zero.
    HALFBYTE_DEVICE void load_queries(int row) {
        const int heads = args_.queries.heads;
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int head = lesser(tile * 8 + held_row(0), heads - 1);
#pragma unroll
            for (int part = 0; part < kIndexParts; ++part) {
                queries_[part][tile] =
                    load_query(args_.queries, row, head,
                               lesser(part * kMxBlock, args_.keys.width - kMxBlock), kFp8);
            }
        }
        for (int head = lane(); head < kHeads; head += kLanes) {
            shared_.weights[wave()][head] =
                head < heads ? load<float>(at(args_.head_weights, row) + head) : 0;
        }
    }

    HALFBYTE_DEVICE void score_tile(const typename Shared::Key* keys, int first_key) const {
        std::array<Float4, kTiles> dots = {};
#pragma unroll
        for (int part = 0; part < kIndexParts; ++part) {
            const auto operands =
                key_operands(&keys[lane() % kTile][part * kMxBlock * (kFp8 ? 1 : 2)], kFp8);
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                dots[tile] = multiply_heads(operands, queries_[part][tile], dots[tile]);
            }
        }

        std::array<float, 2> scores = {};
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const float weight = shared_.weights[wave()][held_head(i)];
            float& score = scores[i % 4 / 2];
            score = __builtin_fmaf(weight, __builtin_fmaxf(0, dots[i / 4][i % 4]), score);
        }

        // Of four lanes, the even ones total the upper key, and the odd ones the lower.
        const int lower = lane() % 2;
        float score = (lower != 0 ? scores[1] : scores[0]) +
                      swap_lanes(lower != 0 ? scores[0] : scores[1], 1);
        score += swap_lanes(score, 2);
        if (const int key = held_row(lower); held_piece() < 2 && first_key + key < keys_) {
            store(shared_.scores[wave()] + first_key + key,
                  kFp8 ? score * kFp8Lift * float_at(&keys[key][kMostIndexWidth]) : score);
        }
    }

    const IndexKeys& args_;
    Shared& shared_;
    int keys_;  // that any of the rows sees
    int rows_;
    Context context_;
    PendingSlot pending_;
    std::array<std::array<HeadOperands, kTiles>, kIndexParts> queries_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
