#pragma once

// Which heads and keys a block of attention takes, and where it finds them.

#include "base/rounding.h"
#include "device/gpu/arguments/attention.h"
#include "device/gpu/kernels/rope.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

inline constexpr int kScaleGroups = kMostValueWidth / kCacheScaleWidth;

constexpr bool is_fp8(TokenLayout layout) {
    return layout == TokenLayout::latent_fp8 || layout == TokenLayout::grouped_fp8 ||
           layout == TokenLayout::any_fp8;
}

constexpr bool is_full(TokenLayout layout) {
    return layout == TokenLayout::latent_fp8 || layout == TokenLayout::latent_bf16;
}

constexpr bool is_grouped(TokenLayout layout) {
    return layout == TokenLayout::grouped_fp8 || layout == TokenLayout::grouped_bf16;
}

/// What the layout says becomes constants.
template <TokenLayout kLayout>
HALFBYTE_DEVICE AttendKeys with_known_sizes(AttendKeys args) {
    args.keys.fp8 = args.values.fp8 = is_fp8(kLayout);
    args.rope.fp8 = false;
    args.queries.values.encoding = args.queries.unturned.encoding = Encoding::bf16;
    args.output.encoding = Encoding::bf16;
    if constexpr (is_full(kLayout)) {
        args.keys.width = kMostValueWidth;
        args.rope.width = kMostRopeWidth;
        args.values = args.keys;
        args.first_value = 0;
        args.shared_heads = args.queries.heads;
    }
    return args;
}

/// Whether a vector has this column. Full tokens have them all, so their loops have no branches.
template <TokenLayout kLayout>
HALFBYTE_DEVICE bool has_column(const CacheView& vector, int column) {
    return is_full(kLayout) || column < isa::afresh(vector.width);
}

/// Some heads of one row, and a run of its splits.
struct Portion {
    HALFBYTE_DEVICE Portion(const AttendKeys& args, int block_heads) : row(block().z) {
        int tile = block().y;
        if (args.head_tiles > 1) {
            // AMD deals blocks to its eight dies in turn. A row's tiles should meet in one's L2.
            constexpr int kDies = 8;
            const int first_row = row / kDies * kDies;
            const int rows = lesser(args.batch.positions.rows - first_row, kDies);
            const int index = (row - first_row) * args.head_tiles + tile;
            row = first_row + index % rows;
            tile = index / rows;
        }
        const int tiles = divide_up(args.shared_heads, block_heads);
        const int first = tile % tiles * block_heads;
        cached_head = tile / tiles;
        first_head = cached_head * args.shared_heads + first;
        heads = lesser(args.shared_heads - first, block_heads);

        const Context context(args.batch, row);
        const int keys =
            is_given(args.counts) ? *at(args.counts, row) : lesser(context.keys, args.most_keys);
        first_position = context.position + 1 - keys;
        splits = divide_up(greater(keys, 1), kSplitKeys);
        const int own_splits = divide_up(splits, isa::blocks_in_x());
        blocks = divide_up(splits, own_splits);
        first_key = block().x * own_splits * kSplitKeys;
        end_key = lesser(first_key + own_splits * kSplitKeys, keys);
    }

    /// A tile that has fewer heads repeats its last.
    HALFBYTE_DEVICE int head(int index) const { return first_head + lesser(index, heads - 1); }

    int row;
    int cached_head;
    int first_head;
    int heads;
    int splits;          // of the row
    int blocks;          // that have any of them
    int first_position;  // of the row's first key, if none are selected
    int first_key;
    int end_key;
};

// At the start, the first half of a block lists the slots while the second turns the queries.
// Each waits for memory, and in a decode step those waits are much of the kernel's time.
inline constexpr int kListingThreads = kThreads / 2;

/// The columns of the queries that meet the RoPE key. Zeros meet what is loaded in place of those
/// that it lacks. No finite FP8 codes make a BF16 that is not finite.
template <int kHeads>
struct RopeQueries {
    static constexpr int kPieces = kMostRopeWidth / kPiece;

    HALFBYTE_DEVICE void turn(const AttendKeys& args, const Portion& portion) {
#pragma unroll 1
        for (int i = thread() - kListingThreads; i >= 0 && i < kHeads * kPieces;
             i += kThreads - kListingThreads) {
            const int column = args.keys.width + i % kPieces * kPiece;
            pieces[i / kPieces][i % kPieces] =
                column < args.queries.width
                    ? query_piece(args.queries, portion.row, portion.head(i / kPieces), column)
                    : Words{};
        }
    }

    std::array<std::array<Words, kPieces + 1>, kHeads> pieces;  // one more spreads the banks
};

/// The cache slots of the next keys. With these in shared memory, no load of the main loop waits
/// for another.
template <int kListers>
class SlotListOf {
public:
    static constexpr int kKeys = 8 * kSplitKeys;
    static constexpr int kLead = 256;  // loads may run so far past the last key, and repeat it

    HALFBYTE_DEVICE void fill(const AttendKeys& args, const Portion& portion, int first,
                              int count) {
        if (thread() >= kListers) {
            return;
        }
        const int row = isa::afresh(portion.row);
        if (is_given(args.selected)) {
            const int* selected = at(args.selected, row) + first;
            fill_with<9>(
                count, [&](int key) { return selected + key; },
                [](int /*key*/, int slot) { return slot; });
        } else {
            const int* pages = Context(args.batch, row).pages;
            const Word page_size = isa::afresh(args.batch.page_size);
            const Word start = portion.first_position + first;
            fill_with<6>(
                count, [&](Word key) { return pages + (start + key) / page_size; },
                [&](Word key, Word page) { return page * page_size + (start + key) % page_size; });
        }
    }

    HALFBYTE_DEVICE const int* from(int key) const { return &slots_[key]; }

private:
    /// A key's slot follows from one entry of a table.
    template <int kAtOnce, class EntryOf, class SlotOf>
    HALFBYTE_DEVICE void fill_with(int count, const EntryOf& entry_of, const SlotOf& slot_of) {
        constexpr int kStep = kAtOnce * kListers;
        static_assert((kKeys + kLead) % kStep == 0);
#pragma unroll 1
        for (int first = 0; first < round_up(count, kLead) + kLead; first += kStep) {
            const auto place = [&](int i) { return first + i * kListers + thread(); };
            std::array<int, kAtOnce> entries = {};
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                entries[i] = load<int>(entry_of(lesser(place(i), count - 1)));
            }
#pragma unroll
            for (int i = 0; i < kAtOnce; ++i) {
                slots_[place(i)] =
                    static_cast<int>(slot_of(lesser(place(i), count - 1), entries[i]));
            }
        }
    }

    std::array<int, kKeys + kLead> slots_;
};

using SlotList = SlotListOf<kListingThreads>;

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
