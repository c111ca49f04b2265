#pragma once

// Grouped-query attention on gfx950, for heads of up to 128 columns. Those are too few to share
// among waves that would each repeat the softmax, so a block is one wave.
//
// Keys and values take turns: while the wave works on the one, the other is on its way. Each goes
// into registers whole, which frees its place for the next load at once.

#include "device/gpu/kernels/amd/attention.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

static_assert(kMostGroupedWidth == kWaveColumns);

/// The keys, or the values, of some tokens: 16 KiB.
template <bool kFp8>
struct VectorStage {
    static constexpr int kValueBytes = kFp8 ? 1 : 2;
    static constexpr int kChunks = kMostGroupedWidth * kValueBytes / kChunkBytes;  // of a tile
    static constexpr int kTiles = 16 / kChunks;
    static constexpr int kKeys = kTiles * kTile;

    static constexpr int kScaleLoads = kFp8 ? kKeys / kLanes : 0;
    static constexpr int kLoads = kTiles * kChunks + kScaleLoads;

    /// Of the keys that a lane loads from.
    struct Slots {
        HALFBYTE_DEVICE explicit Slots(const int* listed) {
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile) {
                of_tiles[tile] = isa::read_shared<int>(listed + tile * kTile + loaded_key());
            }
#pragma unroll
            for (int i = 0; i < kScaleLoads; ++i) {
                of_scales[i] = isa::read_shared<int>(listed + i * kLanes + lane());
            }
        }

        std::array<int, kTiles> of_tiles = {};
        std::array<int, kScaleLoads> of_scales = {};
    };

    static HALFBYTE_DEVICE int loaded_key() { return lane() * kLoadBytes / kChunkBytes; }

    /// What a narrower vector lacks repeats its first piece.
    struct Sources {
        HALFBYTE_DEVICE Sources(const CacheView& cache, int head)
            : scales(at(cache, 0, head) + cache.width, cache.token_bytes) {
#pragma unroll
            for (int i = 0; i < kPeriod; ++i) {
                const int byte =
                    i % kChunks * kChunkBytes +
                    swizzled(i / kChunks, loaded_key(), lane() * kLoadBytes % kChunkBytes);
                chunks[i] = {at(cache, 0, head) + (byte < cache.width * kValueBytes ? byte : 0),
                             cache.token_bytes, i};
            }
        }

        static constexpr int kPeriod = 2 * kChunks;  // of the swizzle

        std::array<PieceSource, kPeriod> chunks;
        PieceSource scales;
    };

    HALFBYTE_DEVICE void fetch(const Sources& sources, const Slots& slots) {
        std::array<const std::byte*, std::size_t{kTiles} * kChunks> pieces = {};
#pragma unroll
        for (int i = 0; i < kTiles * kChunks; ++i) {
            pieces[i] = sources.chunks[i % Sources::kPeriod].of(slots.of_tiles[i / kChunks]);
        }
        isa::load_kib_apart<kLoadBytes>(chunks[0].data(), pieces);
#pragma unroll
        for (int i = 0; i < kScaleLoads; ++i) {
            isa::load_to_shared<sizeof(float)>(&scales[i * kLanes],
                                               sources.scales.of(slots.of_scales[i]));
        }
        isa::keep_order();
    }

    alignas(Words) std::array<Chunk, std::size_t{kTiles} * kChunks> chunks;
    std::array<float, kFp8 ? kKeys : 0> scales;
};

template <TokenLayout kLayout, int kHeads>
    requires(is_grouped(kLayout))
struct Shared<kLayout, kHeads> {
    static_assert(kHeads == kTileHeads);
    static constexpr int kBlockThreads = kLanes;

    VectorStage<is_fp8(kLayout)> keys;
    VectorStage<is_fp8(kLayout)> values;
    SlotListOf<kLanes> list;
    KeyMasks masks;
    WaveSlots waves;
};

template <TokenLayout kLayout, int kHeads>
    requires(is_grouped(kLayout))
class Walker<kLayout, kHeads> : public ValueSums<kLayout, VectorStage<is_fp8(kLayout)>::kTiles> {
public:
    HALFBYTE_DEVICE Walker(const AttendKeys& args, const Portion& portion,
                           Shared<kLayout, kHeads>& shared)
        : Walker::ValueSums(args, portion, 0, kWaveColumns),
          key_sources_(args.keys, portion.cached_head),
          value_sources_(args.values, portion.cached_head),
          shared_(shared),
          queries_(load_queries<kLayout, kQueryPieces>(args, portion, 0)) {}

    /// On so many listed keys.
    HALFBYTE_DEVICE void start(int keys) {
        const Slots slots(shared_.list.from(0));
        shared_.keys.fetch(key_sources_, slots);
        shared_.values.fetch(value_sources_, slots);
        shared_.masks.template fill<kLanes>(keys, round_up(keys, Stage::kKeys));
    }

    /// From `first` of the listed `keys`.
    HALFBYTE_DEVICE void walk_split(int first, int keys) {
        this->start_split();
        const int end = lesser(first + kSplitKeys, keys);
#pragma unroll 1
        for (int key = first; key < end; key += Stage::kKeys) {
            const Slots next(shared_.list.from(key + Stage::kKeys));

            isa::wait_for_loads<Stage::kLoads>();
            const Keys own_keys = read_keys(key);
            isa::barrier_between_stages();
            shared_.keys.fetch(key_sources_, next);
            const ByKeyTile scores = score(own_keys);

            isa::wait_for_loads<Stage::kLoads>();
            const auto values =
                this->read_values(shared_.values.chunks.data(), Stage::kChunks * sizeof(Chunk),
                                  shared_.values.scales.data());
            isa::barrier_between_stages();
            shared_.values.fetch(value_sources_, next);
            this->add(values, scores);
        }
        this->end_split();
    }

private:
    static constexpr bool kFp8 = is_fp8(kLayout);
    using Stage = VectorStage<kFp8>;
    using Slots = typename Stage::Slots;
    using ByKeyTile = std::array<Sums, Stage::kTiles>;

    static_assert(kGroupedBlocksOfUnit == kSharedBytesOfUnit / sizeof(Shared<kLayout, kHeads>));
    static_assert(Stage::kKeys <= SlotList::kLead);
    static constexpr int kQueryPieces = kMostGroupedWidth / 4 / kPiece;

    struct Keys {
        std::array<Words, std::size_t{Stage::kTiles} * Stage::kChunks> chunks;
        ByKeyTile scales;
        ByKeyTile masks;
    };

    HALFBYTE_DEVICE Keys read_keys(int first_key) const {
        Keys keys = {};
#pragma unroll
        for (int tile = 0; tile < Stage::kTiles; ++tile) {
            const int place = place_in_chunk(tile, held_row(0), held_piece() * sizeof(Words));
#pragma unroll
            for (int i = tile * Stage::kChunks; i < (tile + 1) * Stage::kChunks; ++i) {
                keys.chunks[i] = isa::read_shared<Words>(&shared_.keys.chunks[i][place]);
            }
            const int key = tile * kTile + sum_row(0);
            keys.masks[tile] = isa::read_shared<Sums>(&shared_.masks.masks[first_key] + key);
            if constexpr (kFp8) {
                keys.scales[tile] = isa::read_shared<Sums>(&shared_.keys.scales[key]);
            }
        }
        return keys;
    }

    HALFBYTE_DEVICE ByKeyTile score(const Keys& keys) const {
        using Stored = Registers<2 * Stage::kValueBytes>;
        using Pieces = std::array<Stored, std::size_t{Stage::kTiles} * kQueryPieces>;
        ByKeyTile scores = kFp8 ? ByKeyTile{} : keys.masks;
        for_each_in_bf16<kFp8, kQueryPieces>(
            std::bit_cast<Pieces>(keys.chunks), [](int /*index*/) { return true; },
            [&](int i, const Registers<4>& piece) {
                multiply_bf16({std::bit_cast<Words>(piece)}, {queries_[i % kQueryPieces]},
                              scores[i / kQueryPieces]);
            });
        if constexpr (kFp8) {
#pragma unroll
            for (int tile = 0; tile < Stage::kTiles; ++tile) {
                scores[tile] = isa::multiply_add(scores[tile], keys.scales[tile], keys.masks[tile]);
            }
        }
        return scores;
    }

    typename Stage::Sources key_sources_;
    typename Stage::Sources value_sources_;
    Shared<kLayout, kHeads>& shared_;
    std::array<Words, kQueryPieces> queries_;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
