#pragma once

// Gathers cached tokens straight into shared memory, on AMD's chips.

#include "device/gpu/kernels/amd/token_chunks.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

/// Where a lane finds one piece of each token. It is worked out once and kept in the lane, so that
/// a load of the main loop takes one more instruction.
class PieceSource {
public:
    PieceSource() = default;

    /// For the load with this `index` in `isa::load_kib_apart`, whose own offset then cancels.
    HALFBYTE_DEVICE PieceSource(const std::byte* in_slot_zero, int token_bytes, int index = 0)
        : offset_(index % 4 * 1024), start_(in_slot_zero - offset_), token_bytes_(token_bytes) {
        isa::keep_in_lanes(start_);
    }

    HALFBYTE_DEVICE const std::byte* of(std::int64_t slot) const {
        return start_ + slot * token_bytes_ + offset_;
    }

private:
    int offset_ = 0;
    const std::byte* start_ = nullptr;
    int token_bytes_ = 0;
};

/// Always makes `kLoads` loads, so that a wait can count them. Whatever a token lacks, and every
/// key past the last, repeats something that is there.
template <TokenLayout kLayout>
class TokenLoader {
public:
    using Stage = TokenStage<kLayout>;

    HALFBYTE_DEVICE TokenLoader(const AttendKeys& args, int cached_head, const SlotList& list)
        : list_(list) {
#pragma unroll
        for (int part = 0; part < Stage::kChunkLoads; ++part) {
            parts_[part] = sources_of(args, cached_head, part);
        }

        // A wave takes one of each key's four.
        static_assert(kWaves == kScaleGroups);
        const auto [vector, token_bytes, width, column] =
            origin_of(args, cached_head, own_.number * kCacheScaleWidth);
        scales_ = {vector + width + sizeof(float) * (inside(column, width) / kCacheScaleWidth),
                   token_bytes};
    }

    /// Of the keys that a lane loads from.
    struct Slots {
        std::array<int, Stage::kChunkLoads> of_parts;
        int of_scales;
    };

    HALFBYTE_DEVICE Slots look_up(int first_key) const {
        const int* first = list_.from(first_key);
        Slots slots = {};
#pragma unroll
        for (int part = 0; part < Stage::kChunkLoads; ++part) {
            slots.of_parts[part] =
                isa::read_shared<int>(first + own_.tile * kTile + place_of(part) / kChunkBytes);
        }
        if constexpr (Stage::kFp8) {
            slots.of_scales = isa::read_shared<int>(first + lane() % Stage::kKeys);
        }
        return slots;
    }

    HALFBYTE_DEVICE void fetch(Stage& stage, const Slots& slots) const {
#pragma unroll
        for (int part = 0; part < Stage::kChunkLoads; ++part) {
            fetch_part(stage.tiles[own_.tile], slots.of_parts[part], part);
        }
        if constexpr (Stage::kFp8) {
            isa::load_to_shared<sizeof(float)>(stage.scales[own_.number].data(),
                                               scales_.of(slots.of_scales));
        }
        isa::keep_order();
    }

private:
    /// Where a column of a stage comes from.
    struct Origin {
        const std::byte* vector;  // in slot zero
        int token_bytes;
        int width;
        int column;
    };

    struct Sources {
        std::array<PieceSource, Stage::kOwnChunks> columns;
        std::array<PieceSource, Stage::kOwnRopeChunks> rope;
    };

    static HALFBYTE_DEVICE int place_of(int part) { return (part * kLanes + lane()) * kLoadBytes; }

    static HALFBYTE_DEVICE Origin origin_of(const AttendKeys& args, int head, int column) {
        const auto in = [&](const CacheView& cache, int first) {
            return Origin{at(cache, 0, head), cache.token_bytes, cache.width, column - first};
        };
        return column < kMostValueWidth / 2 ? in(args.keys, 0) : in(args.values, args.first_value);
    }

    static HALFBYTE_DEVICE int inside(int byte, int bytes) {
        return is_full(kLayout) || byte < bytes ? byte : 0;
    }

    HALFBYTE_DEVICE int first_rope_chunk() const { return own_.rope_chunk(0) % Stage::kRopeChunks; }

    HALFBYTE_DEVICE Sources sources_of(const AttendKeys& args, int head, int part) const {
        const int byte =
            swizzled(own_.tile, place_of(part) / kChunkBytes, place_of(part) % kChunkBytes);
        Sources sources = {};
#pragma unroll
        for (int i = 0; i < Stage::kOwnChunks; ++i) {
            const auto [vector, token_bytes, width, column] =
                origin_of(args, head, own_.chunk(i) * Stage::kChunkColumns);
            sources.columns[i] = {
                vector + inside(column * Stage::kValueBytes + byte, width * Stage::kValueBytes),
                token_bytes, i};
        }
#pragma unroll
        for (int i = 0; i < Stage::kOwnRopeChunks; ++i) {
            sources.rope[i] = {
                args.rope.data +
                    inside((first_rope_chunk() + i) * kChunkBytes + byte, 2 * args.rope.width),
                args.rope.token_bytes, i};
        }
        return sources;
    }

    template <std::size_t kCount>
    static HALFBYTE_DEVICE void fetch_chunks(std::byte* first,
                                             const std::array<PieceSource, kCount>& sources,
                                             int slot) {
        std::array<const std::byte*, kCount> pieces = {};
#pragma unroll
        for (std::size_t i = 0; i < kCount; ++i) {
            pieces[i] = sources[i].of(slot);
        }
        isa::load_kib_apart<kLoadBytes>(first, pieces);
    }

    HALFBYTE_DEVICE void fetch_part(typename Stage::KeyTile& tile, int slot, int part) const {
        const int start = part * kLanes * kLoadBytes;
        fetch_chunks(&tile.columns[own_.chunk(0)][start], parts_[part].columns, slot);
        fetch_chunks(&tile.rope[first_rope_chunk()][start], parts_[part].rope, slot);
    }

    const SlotList& list_;
    WaveShare<kLayout> own_;
    std::array<Sources, Stage::kChunkLoads> parts_;
    PieceSource scales_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
