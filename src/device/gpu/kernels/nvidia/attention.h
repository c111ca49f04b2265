#pragma once

// Attention of some heads of one row, latent or grouped-query, on NVIDIA's chips.

#include "base/rounding.h"
#include "device/gpu/kernels/nvidia/cached.h"
#include "device/gpu/kernels/splits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kStageKeys = kLanes;
inline constexpr int kSplitStages = kSplitKeys / kStageKeys;

// For the scores, a wave takes 16 keys, and every fourth part of 32 values.
inline constexpr int kWidthShares = kWaves / 2;
inline constexpr int kShareParts = divide_up(kMostCachedWidth / kMxBlock, kWidthShares);

// For the values, it takes 16 columns under each of FP8's scales.
inline constexpr int kValueGroups = kMostValueWidth / kCacheScaleWidth;
static_assert(kWaves * kTile == kCacheScaleWidth);

template <int kTokenBytes, int kHeads>
struct AttendShared {
    static constexpr int kResidentBlocks = kHeads == 8 ? 2 : 1;

    using Stage = std::array<std::array<std::byte, kTokenBytes>, kStageKeys>;
    static constexpr int kStages = (74 << 10) / sizeof(Stage);

    alignas(Words) std::array<Stage, kStages> stages;
    std::array<std::array<std::array<std::uint16_t, kStageKeys + 8>, kHeads>, kValueGroups> weights;
    std::array<std::array<std::array<float, kStageKeys>, kHeads>, kWidthShares> scores;

    // For each head.
    std::array<float, kHeads> rescales;
    std::array<Blend, kHeads> blends;
    std::array<Softmax, kHeads> wholes;
    std::array<float*, kHeads>
        results;  // its output, or its first split; null if it is past the last

    // The registers have no room for all the queries of so many heads.
    static constexpr int kPartsInRegisters = kHeads == 8 ? kShareParts : kShareParts - 2;
    std::array<std::array<HeadOperands, kThreads>, (kShareParts - kPartsInRegisters) * kHeads / 8>
        last_queries;

    // Each thread's sums of the splits so far.
    std::array<std::array<float, kThreads>, kValueGroups * kHeads / 2> totals;
};

/// The first key of a block's stage. Its splits lie as far apart as there are blocks.
HALFBYTE_DEVICE int first_key_of(int stage) {
    return (block().x + stage / kSplitStages * isa::blocks_in_x()) * kSplitKeys +
           stage % kSplitStages * kStageKeys;
}

/// Copies a thread's share of each stage in turn. A key's place takes two loads, which run ahead.
class TokenFetcher {
public:
    HALFBYTE_DEVICE TokenFetcher(const AttendKeys& args, const Context& context, int keys, int head)
        : args_(args), context_(context), keys_(keys), head_(head), next_key_(key_of(0)) {
        advance();
    }

    /// Keys past the last arrive as zeros.
    template <class Stage>
    HALFBYTE_DEVICE void fetch(Stage& stage) {
        const int first = first_key_of(stage_);
        const std::int64_t slot = is_given(args_.selected) ? slot_ : pending_.slot(context_);
        if (first < keys_) {
            const bool reads = first + own_key() < keys_;
            std::byte* to = stage[own_key()].data();
            copy_vector(args_.first, slot, to, reads);
            copy_vector(args_.second, slot, to + args_.first.staged_bytes(), reads);
        }
        isa::commit_copies();
        advance();
    }

private:
    static constexpr int kSharers = kThreads / kStageKeys;

    static HALFBYTE_DEVICE int own_key() { return isa::afresh(thread()) / kSharers; }

    HALFBYTE_DEVICE int key_of(int stage) const {
        const int index = lesser(first_key_of(stage) + own_key(), keys_ - 1);
        return is_given(args_.selected) ? load<int>(at(args_.selected, block().z) + index) : index;
    }

    HALFBYTE_DEVICE void advance() {
        slot_ = next_key_;
        if (!is_given(args_.selected)) {
            pending_.look_up(context_, args_.batch.first_key + next_key_);
        }
        next_key_ = key_of(++stage_ + 1);
    }

    HALFBYTE_DEVICE void copy_vector(const CacheView& cache, std::int64_t slot, std::byte* to,
                                     bool reads) const {
        const std::byte* from = at(cache, slot, head_);
        const int bytes = cache.vector_bytes();
        if (bytes % sizeof(Words) == 0) {
            copy_bytes<sizeof(Words)>(to, from, bytes, reads);
        } else {
            copy_bytes<sizeof(Word)>(to, from, bytes, reads);
        }
    }

    template <int kBytes>
    static HALFBYTE_DEVICE void copy_bytes(std::byte* to, const std::byte* from, int bytes,
                                           bool reads) {
        constexpr int kAtOnce = kBytes == sizeof(Words) ? 5 : 1;  // 5 cover a latent in FP8
#pragma unroll 1
        for (int first = thread() % kSharers * kBytes; first < bytes;
             first += kAtOnce * kSharers * kBytes) {
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                if (const int further = i * kSharers * kBytes; first + further < bytes) {
                    isa::copy_async<kBytes>(to + first + further, from + first + further, reads);
                }
            }
        }
    }

    const AttendKeys& args_;
    const Context& context_;
    int keys_;
    int head_;
    int stage_ = -1;
    int next_key_;
    int slot_ = 0;
    PendingSlot pending_;
};

/// Where one of a token's two vectors lies in a stage.
struct StagedVector {
    HALFBYTE_DEVICE StagedVector(const AttendKeys& args, bool is_second)
        : start(is_second ? args.first.staged_bytes() : 0),
          width(is_second ? args.second.width : args.first.width),
          fp8(is_second ? args.second.fp8 : args.first.fp8) {}

    HALFBYTE_DEVICE int values(int column) const { return start + (fp8 ? column : 2 * column); }

    HALFBYTE_DEVICE int scale(int column) const {
        return start + width + column / kCacheScaleWidth * static_cast<int>(sizeof(float));
    }

    int start;
    int width;
    bool fp8;
};

/// For the two layouts that matter most, the sizes are constants, and the loops have no branches.
template <TokenLayout kLayout>
HALFBYTE_DEVICE AttendKeys with_known_sizes(AttendKeys args) {
    if constexpr (kLayout == TokenLayout::latent_fp8 || kLayout == TokenLayout::latent_bf16) {
        args.first.width = kMostValueWidth;
        args.first.fp8 = kLayout == TokenLayout::latent_fp8;
        args.second.width = kMostCachedWidth - kMostValueWidth;
        args.second.fp8 = false;
        args.first_value = 0;
        args.queries.width = kMostCachedWidth;
    }
    return args;
}

template <TokenLayout kLayout, int kHeads>
class Attention {
public:
    using Shared = AttendShared<token_room(kLayout), kHeads>;

    static HALFBYTE_DEVICE void attend(const AttendKeys& given, Shared& shared) {
        const AttendKeys args = with_known_sizes<kLayout>(given);
        const Context context(args.batch, block().z);
        const int keys = attended_keys(args, context);
        if (args.splits == nullptr || first_key_of(0) < keys) {
            Attention(args, shared).run(context, keys);
        }
    }

private:
    static constexpr int kTiles = kHeads / 8;
    static constexpr int kStages = Shared::kStages;
    using Stage = typename Shared::Stage;
    using ValueSums = std::array<std::array<Float4, kTiles>, kValueGroups>;

    HALFBYTE_DEVICE Attention(const AttendKeys& args, Shared& shared)
        : args_(args), shared_(shared), values_(args, args.first_value > 0) {
        const int blocks = divide_up(args.shared_heads, kHeads);
        const int first = block().y % blocks * kHeads;
        cached_head_ = block().y / blocks;
        first_head_ = cached_head_ * args.shared_heads + first;
        heads_ = lesser(args.shared_heads - first, kHeads);
    }

    HALFBYTE_DEVICE void run(const Context& context, int keys) {
        for (auto& totals : shared_.totals) {
            totals[thread()] = 0;
        }
        if (const int head = first_head_ + thread(); thread() < kHeads) {
            float* results = args_.splits != nullptr ? split_at(args_, block().z, head, 0)
                                                     : reinterpret_cast<float*>(args_.output.data);
            shared_.results[thread()] = thread() < heads_ ? results : nullptr;
            shared_.wholes[thread()] = {};
        }
        if (keys <= 0) {
            barrier();
            write_values(0,
                         [](int /*group*/, int /*tile*/, int /*i*/, int /*head*/) { return 0.0F; });
            return;
        }
        TokenFetcher fetcher(args_, context, keys, cached_head_);
        load_queries();
#pragma unroll 1
        for (int stage = 0; stage < kStages - 1; ++stage) {
            fetcher.fetch(shared_.stages[stage]);
        }

        for (int stage = 0; first_key_of(stage) < keys; ++stage) {
            const int left = keys - first_key_of(stage);
            const bool ends_split = stage % kSplitStages == kSplitStages - 1 || left <= kStageKeys;
            const Stage& tokens = shared_.stages[stage % kStages];

            isa::wait_for_copies<kStages - 2>();
            barrier();
            fetcher.fetch(shared_.stages[(stage + kStages - 1) % kStages]);
            find_scores(tokens);
            barrier();
            find_weights(tokens, left);
            if (ends_split) {
                close_softmax(first_key_of(stage) / kSplitKeys);
            }
            barrier();
            add_values(tokens);
            if (ends_split) {
                close_sums(first_key_of(stage) / kSplitKeys);
            }
        }

        if (args_.splits == nullptr) {
            write_values(0, [&](int group, int tile, int i, int head) {
                return total(group, tile, i) * shared_.wholes[head].normalizer();
            });
        }
    }

    HALFBYTE_DEVICE HeadOperands& query(int part, int tile) {
        return part < Shared::kPartsInRegisters
                   ? queries_[part][tile]
                   : shared_.last_queries[(part - Shared::kPartsInRegisters) * kTiles + tile]
                                         [thread()];
    }

    HALFBYTE_DEVICE float& total(int group, int tile, int i) {
        return shared_.totals[(group * kTiles + tile) * 4 + i][thread()];
    }

    HALFBYTE_DEVICE int split_floats() const { return values_.width + kSplitTail; }

    template <class Value>
    HALFBYTE_DEVICE void write_values(int split, const Value& value) const {
        for_each_value([&](int group, int tile, int i, int head, int column) {
            if (float* results = shared_.results[head];
                results != nullptr && args_.splits == nullptr) {
                write_value(args_.output, block().z, first_head_ + head, column,
                            value(group, tile, i, head));
            } else if (results != nullptr) {
                store<float>(results + (split * split_floats() + column),
                             value(group, tile, i, head));
            }
        });
    }

    /// Calls `visit(group, tile, index, head, column)` for each of the lane's `ValueSums`.
    template <class Visit>
    HALFBYTE_DEVICE void for_each_value(const Visit& visit) const {
#pragma unroll
        for (int group = 0; group < kValueGroups; ++group) {
            if (const int first = first_value_of(group); first < values_.width) {
#pragma unroll
                for (int i = 0; i < 4 * kTiles; ++i) {
                    const int lower = i % 4 / 2;
                    visit(group, i / 4, i % 4, held_head(i),
                          first + (values_.fp8 ? 2 * held_row(0) + lower : held_row(lower)));
                }
            }
        }
    }

    static HALFBYTE_DEVICE int first_value_of(int group) {
        return group * kCacheScaleWidth + wave() * kTile;
    }

    static HALFBYTE_DEVICE int first_column_of(int part) {
        return (part * kWidthShares + wave() / 2) * kMxBlock;
    }

    /// Bytes from a token's start.
    struct Part {
        int values;
        int scale;
        bool fp8;
    };

    HALFBYTE_DEVICE Part part_at(int column) const {
        const bool is_second = column >= args_.first.width;
        const StagedVector vector(args_, is_second);
        column -= is_second ? args_.first.width : 0;
        return {vector.values(column), vector.scale(column), vector.fp8};
    }

    HALFBYTE_DEVICE void load_queries() {
#pragma unroll
        for (int part = 0; part < kShareParts; ++part) {
            const int column = first_column_of(part);
            const bool fp8 = part_at(column).fp8;
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                const int head = first_head_ + lesser(tile * 8 + held_row(0), heads_ - 1);
                query(part, tile) = load_query(args_.queries, block().z, head,
                                               lesser(column, args_.queries.width - kMxBlock), fp8);
            }
        }
    }

    /// A head's scores are turned by 8 places for each pair of heads before it, to spread the
    /// banks.
    static HALFBYTE_DEVICE int score_place(int head, int key) {
        return (key + head / 2 * 8) % kStageKeys;
    }

    HALFBYTE_DEVICE void find_scores(const Stage& tokens) {
        const int first_key = wave() % 2 * kTile;
        std::array<Float4, kTiles> scores = {};
#pragma unroll
        for (int part = 0; part < kShareParts; ++part) {
            if (first_column_of(part) >= args_.queries.width) {
                break;
            }
            const auto [values, scale, fp8] = part_at(first_column_of(part));
            const auto keys = key_operands(&tokens[first_key + lane() % kTile][values], fp8);
            float upper = 1;
            float lower = 1;
            if (fp8) {
                upper = float_at(&tokens[first_key + held_row(0)][scale]) * kFp8Lift;
                lower = float_at(&tokens[first_key + held_row(1)][scale]) * kFp8Lift;
            }
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                scores[tile] += multiply_heads(keys, query(part, tile), Float4{}) *
                                Float4{upper, upper, lower, lower};
            }
        }
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            const int head = held_head(i);
            shared_.scores[wave() / 2][head][score_place(head, first_key + held_row(i % 4 / 2))] =
                scores[i / 4][i % 4];
        }
    }

    /// A wave takes a head of each tile, and a lane a key.
    HALFBYTE_DEVICE void find_weights(const Stage& tokens, int keys) {
        std::array<float, kValueGroups> scales = {1};
#pragma unroll
        for (int group = 0; group < kValueGroups; ++group) {
            if (const int column = group * kCacheScaleWidth;
                values_.fp8 && column < values_.width) {
                scales[group] = float_at(&tokens[lane()][values_.scale(column)]) * kFp8Lift;
            }
        }
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int head = tile * 8 + wave();
            float score = 0;
#pragma unroll
            for (const auto& share : shared_.scores) {
                score += share[head][score_place(head, lane())];
            }
            score = lane() < keys ? score * args_.scale : -kInfinity;

            Softmax& softmax = splits_[tile];  // with the weight of this lane's keys alone
            const float largest = greater(softmax.largest, reduce_lanes<kLanes>(score, kLargest));
            const float rescale = exponential(softmax.largest - largest);
            const float weight = exponential(score - largest);
            if (lane() == 0) {
                shared_.rescales[head] = rescale;
            }
#pragma unroll
            for (int group = 0; group < kValueGroups; ++group) {
                shared_.weights[group][head][lane()] = isa::pack_bf16(weight * scales[group], 0);
            }

            // Where it can, the total is that of the rounded weights, so that their rounding
            // cancels.
            const float counted = values_.fp8 ? weight : from_bf16(isa::pack_bf16(weight, 0));
            softmax = {largest, softmax.weight * rescale + counted};
        }
    }

    /// Of 16 columns of 32 keys. Under FP8, rows g and g + 8 are the columns 2g and 2g + 1.
    HALFBYTE_DEVICE std::array<Words, 2> value_operands(const Stage& tokens, int column) const {
        const int first = values_.values(column);
        if (!values_.fp8) {
            const int key = lane() / 16 * 8 + lane() % 8;
            const int place = first + lane() / 8 % 2 * static_cast<int>(sizeof(Words));
            return {isa::load_matrices<true>(&tokens[key][place]),
                    isa::load_matrices<true>(&tokens[kTile + key][place])};
        }
        const Words codes = isa::load_matrices<true>(&tokens[lane()][first]);
        return {Words{fp8_pair(codes[0], false), fp8_pair(codes[0], true),
                      fp8_pair(codes[1], false), fp8_pair(codes[1], true)},
                Words{fp8_pair(codes[2], false), fp8_pair(codes[2], true),
                      fp8_pair(codes[3], false), fp8_pair(codes[3], true)}};
    }

    HALFBYTE_DEVICE void add_values(const Stage& tokens) {
        std::array<Float4, kTiles> rescales = {};
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
            rescales[i / 4][i % 4] = shared_.rescales[held_head(i)];
        }
#pragma unroll
        for (int group = 0; group < kValueGroups; ++group) {
            if (first_value_of(group) >= values_.width) {
                break;
            }
            const auto values = value_operands(tokens, first_value_of(group));
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                const Words weights = isa::load_matrices<false>(
                    &shared_
                         .weights[values_.fp8 ? group : 0][tile * 8 + lane() % 8][lane() / 8 * 8]);
                sums_[group][tile] =
                    multiply_heads(values, weights, sums_[group][tile] * rescales[tile]);
            }
        }
    }

    HALFBYTE_DEVICE void close_softmax(int split) {
#pragma unroll
        for (int tile = 0; tile < kTiles; ++tile) {
            const int head = tile * 8 + wave();
            const Softmax softmax = {splits_[tile].largest,
                                     reduce_lanes<kLanes>(splits_[tile].weight, kAdd)};
            splits_[tile] = {};
            if (lane() == 0 && args_.splits == nullptr) {
                shared_.blends[head] = shared_.wholes[head].merge(softmax);
            } else if (lane() == 0 && shared_.results[head] != nullptr) {
                store(shared_.results[head] + (split * split_floats() + values_.width),
                      Float4{softmax.largest, softmax.weight, 0, 0});
            }
        }
    }

    HALFBYTE_DEVICE void close_sums(int split) {
        const float lift = values_.fp8 ? kFp8Lift : 1;
        if (args_.splits == nullptr) {
            for_each_value([&](int group, int tile, int i, int head, int /*column*/) {
                total(group, tile, i) =
                    shared_.blends[head].of(total(group, tile, i), sums_[group][tile][i] * lift);
            });
        } else {
            write_values(split, [&](int group, int tile, int i, int /*head*/) {
                return sums_[group][tile][i] * lift;
            });
        }
        sums_ = {};
    }

    const AttendKeys& args_;
    Shared& shared_;
    StagedVector values_;
    int cached_head_;
    int first_head_;
    int heads_;

    std::array<std::array<HeadOperands, kTiles>, Shared::kPartsInRegisters> queries_;
    std::array<Softmax, kTiles> splits_ = {};
    ValueSums sums_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
