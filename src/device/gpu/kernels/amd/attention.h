#pragma once

// Attention of up to 16 heads of one row, latent or grouped-query, on AMD's chips.

#include "base/rounding.h"
#include "device/gpu/kernels/amd/cached.h"
#include "device/gpu/kernels/splits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kStagedKeys = 32;

// For the scores, a wave takes 16 keys and one of these shares of their width.
inline constexpr int kWidthShares = kWaves / 2;
inline constexpr int kShareParts = divide_up(kMostCachedWidth / kMxBlock, kWidthShares);

inline constexpr int kValueTiles = kMostValueWidth / kTile / kWaves;  // of a wave
using ValueSums = std::array<Sums, kValueTiles>;

struct AttendShared {
    std::array<std::array<Words, kMostCachedWidth / kPiece + 1>, kStagedKeys> vectors;
    std::array<std::array<Words, kStagedKeys / kPiece + 1>, kTile> weights;
    std::array<std::array<std::array<float, kStagedKeys + 1>, kTile>, kWidthShares> scores;

    // For each head.
    std::array<float, kTile> rescales;
    std::array<Blend, kTile> blends;
    std::array<float, kTile> normalizers;
};

/// A thread's share of 32 tokens' vectors, on their way from the cache.
class KeyCarrier {
public:
    HALFBYTE_DEVICE void fetch(const AttendKeys& args, const Context& context, int cached_head,
                               int first, int end) {
        pieces_ = {};
        const int key = first + thread() / kSharers;
        if (key >= end) {
            return;
        }
        const std::int64_t slot = is_given(args.selected)
                                      ? load<int>(at(args.selected, block().z) + key)
                                      : context.slot(args.batch.first_key + key);
        const std::byte* one = at(args.first, slot, cached_head);
        const std::byte* other = at(args.second, slot, cached_head);
        const int width = isa::afresh(args.first.width);
#pragma unroll
        for (int i = 0; i < kPieces; ++i) {
            const int column = piece(i) * kPiece;
            const int beyond = column - width;
            if (beyond < 0) {
                pieces_[i] = load_cached(one, width, args.first.fp8, column);
            } else if (beyond < args.second.width) {
                pieces_[i] = load_cached(other, args.second.width, args.second.fp8, beyond);
            }
        }
    }

    HALFBYTE_DEVICE void deliver(const AttendKeys& args, AttendShared& shared) const {
        const int width = isa::afresh(args.first.width);
#pragma unroll
        for (int i = 0; i < kPieces; ++i) {
            const int beyond = piece(i) * kPiece - width;
            if (beyond < args.second.width) {
                const Words stored = pieces_[i];
                const bool fp8 = beyond < 0 ? args.first.fp8 : args.second.fp8;
                const Word scale = stored[2];
                shared.vectors[thread() / kSharers][piece(i)] =
                    fp8 ? fp8_to_bf16(stored[0], stored[1], std::bit_cast<float>(scale)) : stored;
            }
        }
    }

private:
    static constexpr int kSharers = kThreads / kStagedKeys;
    static constexpr int kPieces = kMostCachedWidth / kPiece / kSharers;

    static HALFBYTE_DEVICE int piece(int index) { return kSharers * index + thread() % kSharers; }

    std::array<Words, kPieces> pieces_;
};

class Attention {
public:
    HALFBYTE_DEVICE Attention(const AttendKeys& args, AttendShared& shared)
        : args_(args), shared_(shared), context_(args.batch, block().z) {
        const int tiles = divide_up(args.shared_heads, kTile);
        const int first = block().y % tiles * kTile;
        cached_head_ = block().y / tiles;
        first_head_ = cached_head_ * args.shared_heads + first;
        heads_ = lesser(args.shared_heads - first, +kTile);
    }

    HALFBYTE_DEVICE void run() {
        const int keys = attended_keys(args_, context_);
        if (args_.splits != nullptr && block().x * kSplitKeys >= keys) {
            return;
        }
        load_queries();

        Softmax whole;
        ValueSums totals = {};
        for (int split = block().x; split * kSplitKeys < keys; split += isa::blocks_in_x()) {
            ValueSums sums = {};
            const int first = split * kSplitKeys;
            const Softmax softmax = run_split(first, lesser(first + kSplitKeys, keys), sums);
            if (args_.splits != nullptr) {
                write_split(split, softmax, sums);
                continue;
            }
            publish(shared_.blends, whole.merge(softmax));
            for_each_value([&](int tile, int i, int head, int /*column*/) {
                totals[tile][i] = shared_.blends[head].of(totals[tile][i], sums[tile][i]);
            });
        }

        if (args_.splits == nullptr) {
            publish(shared_.normalizers, whole.normalizer());
            for_each_value([&](int tile, int i, int head, int column) {
                if (head < heads_) {
                    write_value(args_.output, block().z, first_head_ + head, column,
                                totals[tile][i] * shared_.normalizers[head]);
                }
            });
        }
    }

private:
    // For the softmax, these neighbouring threads share a head, and each has two keys.
    static constexpr int kHeadThreads = kThreads / kTile;

    static HALFBYTE_DEVICE int own_head() { return thread() / kHeadThreads; }
    static HALFBYTE_DEVICE int own_pair() { return thread() % kHeadThreads; }

    /// Of 32 values, among those that this wave multiplies.
    static HALFBYTE_DEVICE int part_of_width(int index) {
        return index * kWidthShares + wave() / 2;
    }

    template <class Value>
    static HALFBYTE_DEVICE void publish(std::array<Value, kTile>& by_head, const Value& value) {
        if (own_pair() == 0) {
            by_head[own_head()] = value;
        }
        barrier();
    }

    /// Calls `visit(tile, index, head, column)` for each of the lane's `ValueSums`.
    template <class Visit>
    HALFBYTE_DEVICE void for_each_value(const Visit& visit) const {
#pragma unroll
        for (int tile = 0; tile < kValueTiles; ++tile) {
            if (const int first = (tile * kWaves + wave()) * kTile;
                first < isa::afresh(args_.value_width)) {
#pragma unroll
                for (int i = 0; i < kSums; ++i) {
                    visit(tile, i, sum_column(i), first + sum_row(i));
                }
            }
        }
    }

    HALFBYTE_DEVICE void load_queries() {
#pragma unroll
        for (int i = 0; i < kShareParts * kHeld; ++i) {
            const int column = part_of_width(i / kHeld) * kMxBlock + held_piece() * kPiece;
            const int head = held_row(i % kHeld);
            queries_[i / kHeld][i % kHeld] =
                head < heads_ && column < args_.queries.width
                    ? query_piece(args_.queries, block().z, first_head_ + head, column)
                    : Words{};
        }
    }

    HALFBYTE_DEVICE Softmax run_split(int first, int end, ValueSums& sums) {
        Softmax softmax;  // with the weight of this thread's keys alone
        KeyCarrier carrier;
        carrier.fetch(args_, context_, cached_head_, first, end);
        for (; first < end; first += kStagedKeys) {
            carrier.deliver(args_, shared_);
            barrier();
            carrier.fetch(args_, context_, cached_head_, first + kStagedKeys, end);
            find_scores();
            barrier();
            publish(shared_.rescales, find_weights(end - first, softmax));
            add_values(sums);
            barrier();
        }
        softmax.weight = reduce_lanes<kHeadThreads>(softmax.weight, kAdd);
        return softmax;
    }

    HALFBYTE_DEVICE void find_scores() {
        const int first_key = wave() % 2 * kTile;
        Sums scores = {};
#pragma unroll
        for (int index = 0; index < kShareParts; ++index) {
            if (const int part = part_of_width(index);
                part * kMxBlock < isa::afresh(args_.queries.width)) {
                Fragment keys = {};
#pragma unroll
                for (int i = 0; i < kHeld; ++i) {
                    keys[i] = shared_.vectors[first_key + held_row(i)][4 * part + held_piece()];
                }
                multiply_bf16(queries_[index], keys, scores);
            }
        }
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
            shared_.scores[wave() / 2][sum_row(i)][first_key + sum_column(i)] = scores[i];
        }
    }

    /// Returns what the head's earlier sums must be multiplied by.
    HALFBYTE_DEVICE float find_weights(int keys, Softmax& softmax) {
        const auto score_of = [&](int key) {
            float score = 0;
            for (const auto& share : shared_.scores) {
                score += share[own_head()][key];
            }
            return key < keys ? score * args_.scale : -kInfinity;
        };
        const float one = score_of(2 * own_pair());
        const float other = score_of(2 * own_pair() + 1);
        const float largest =
            greater(softmax.largest, reduce_lanes<kHeadThreads>(greater(one, other), kLargest));

        // The total is that of the rounded weights, so that their rounding mostly cancels.
        const Word pair = isa::pack_bf16(exponential(one - largest), exponential(other - largest));
        reinterpret_cast<Word*>(shared_.weights[own_head()].data())[own_pair()] = pair;
        const float rescale = exponential(softmax.largest - largest);
        softmax = {largest, softmax.weight * rescale + (from_bf16(pair) + from_bf16(pair >> 16))};
        return rescale;
    }

    /// One value of the eight keys that the lane holds.
    HALFBYTE_DEVICE Words transposed_piece(int column) const {
        const auto value = [&](int key) -> Word {
            const auto& vector = shared_.vectors[held_piece() * kPiece + key];
            return reinterpret_cast<const std::uint16_t*>(
                vector.data())[args_.first_value + column];
        };
        return Words{value(0) | value(1) << 16, value(2) | value(3) << 16,
                     value(4) | value(5) << 16, value(6) | value(7) << 16};
    }

    HALFBYTE_DEVICE void add_values(ValueSums& sums) const {
        for_each_value([&](int tile, int i, int head, int /*column*/) {
            sums[tile][i] *= shared_.rescales[head];
        });
        Fragment weights = {};
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
            weights[i] = shared_.weights[held_row(i)][held_piece()];
        }
#pragma unroll
        for (int tile = 0; tile < kValueTiles; ++tile) {
            if (const int first = (tile * kWaves + wave()) * kTile;
                first < isa::afresh(args_.value_width)) {
                Fragment values = {};
#pragma unroll
                for (int i = 0; i < kHeld; ++i) {
                    values[i] = transposed_piece(first + held_row(i));
                }
                multiply_bf16(values, weights, sums[tile]);
            }
        }
    }

    HALFBYTE_DEVICE void write_split(int split, const Softmax& softmax,
                                     const ValueSums& sums) const {
        for_each_value([&](int tile, int i, int head, int column) {
            if (head < heads_) {
                store<float>(split_at(args_, block().z, first_head_ + head, split) + column,
                             sums[tile][i]);
            }
        });
        if (own_pair() == 0 && own_head() < heads_) {
            store(split_at(args_, block().z, first_head_ + own_head(), split) + args_.value_width,
                  Float4{softmax.largest, softmax.weight, 0, 0});
        }
    }

    const AttendKeys& args_;
    AttendShared& shared_;
    Context context_;
    int cached_head_;
    int first_head_;
    int heads_;
    std::array<Fragment, kShareParts> queries_;
};

HALFBYTE_DEVICE void attend(const AttendKeys& args, AttendShared& shared) {
    Attention(args, shared).run();
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
