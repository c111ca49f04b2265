#pragma once

// Cached tokens stay as they are stored in shared memory, and become operands on their way to the
// matrix instruction. FP8 codes are multiplied as they are, which is exact, and scaled afterwards.

#include "device/gpu/kernels/portion.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

/// So many bytes of each of a tile of 16 keys: what one load of a wave brings on gfx950.
inline constexpr int kChunkBytes = 64;
using Chunk = std::array<std::byte, kTile * kChunkBytes>;

/// A key's four pieces change places, so that neither keys nor values meet in a bank when read.
HALFBYTE_DEVICE int swizzled(int tile, int key, int byte) {
    return byte ^ ((-(key / 4) ^ (tile & 1)) & 3) * static_cast<int>(sizeof(Words));
}

HALFBYTE_DEVICE int place_in_chunk(int tile, int key, int byte) {
    return key * kChunkBytes + swizzled(tile, key, byte);
}

template <std::size_t kCount>
using Registers = std::array<Word, kCount>;

// One instruction adds up the values of `kStepTiles` tiles of keys. Of each, a lane holds the four
// keys whose scores it holds too, for one column. `read_column` gives them as they are stored, for
// 16 columns from `byte` of a chunk. The next tile's chunk lies `tile_bytes` further.

#ifdef HALFBYTE_CHIP_HAS_FP4

inline constexpr int kLoadBytes = 16;
inline constexpr int kStepTiles = 2;

// Branching around the columns that a token lacks takes more instructions than multiplying them.
// They meet zeros in the queries, and their sums are dropped.
inline constexpr bool kSkipsPadding = false;

template <bool kFp8>
HALFBYTE_DEVICE auto read_column(const std::byte* chunk, int tile_bytes, int byte) {
    const int index = lane() % kTile;
    if constexpr (kFp8) {
        const int tile = index / 8;
        const int place = place_in_chunk(tile, sum_row(index / 2 % 4), byte + index % 2 * 8);
        return isa::read_transposed<8>(chunk + tile * tile_bytes + place);
    } else {
        const auto read = [&](int tile) {
            const int place = place_in_chunk(tile, sum_row(index / 4), byte + index % 4 * 8);
            return isa::read_transposed<16>(chunk + tile * tile_bytes + place);
        };
        const Registers<2> first = read(0);
        const Registers<2> second = read(1);
        return Registers<4>{first[0], first[1], second[0], second[1]};
    }
}

HALFBYTE_DEVICE Registers<2> codes_to_bf16(Word codes) {
    return {isa::e4m3_to_bf16<false>(codes, 1), isa::e4m3_to_bf16<true>(codes, 1)};
}

HALFBYTE_DEVICE Sums multiply_step(const Registers<4>& values, const Registers<4>& weights,
                                   Sums sums) {
    return isa::mfma_16x16x32_bf16(std::bit_cast<Words>(values), std::bit_cast<Words>(weights),
                                   sums);
}

#else

inline constexpr int kLoadBytes = 4;
inline constexpr int kStepTiles = 1;
inline constexpr bool kSkipsPadding = true;

template <bool kFp8>
HALFBYTE_DEVICE auto read_column(const std::byte* chunk, int /*tile_bytes*/, int byte) {
    using Value = std::conditional_t<kFp8, std::uint8_t, std::uint16_t>;
    constexpr int kSize = sizeof(Value);
    const std::byte* first = chunk + place_in_chunk(0, sum_row(0), byte + lane() % kTile * kSize);
    Registers<kSize> column = {};
#pragma unroll
    for (int i = 0; i < kSums; ++i) {
        const Word value = isa::read_shared<Value>(first + i * kChunkBytes);
        column[i * kSize / 4] |= value << (8 * (i * kSize % 4));
    }
    return column;
}

/// The floats' lower halves are zeros.
HALFBYTE_DEVICE Registers<2> codes_to_bf16(Word codes) {
    const auto bits = std::bit_cast<Words>(widen_fp8(codes, 1));
    return {bits[0] >> 16 | (bits[1] & 0xFFFF0000), bits[2] >> 16 | (bits[3] & 0xFFFF0000)};
}

HALFBYTE_DEVICE Sums multiply_step(const Registers<2>& values, const Registers<2>& weights,
                                   Sums sums) {
    return isa::mfma_16x16x16_bf16(values, weights, sums);
}

#endif

template <bool kFp8, std::size_t kCount>
HALFBYTE_DEVICE auto in_bf16(const Registers<kCount>& stored) {
    if constexpr (kFp8) {
        Registers<2 * kCount> pairs = {};
#pragma unroll
        for (std::size_t i = 0; i < kCount; ++i) {
            const Registers<2> widened = codes_to_bf16(stored[i]);
            pairs[2 * i] = widened[0];
            pairs[2 * i + 1] = widened[1];
        }
        return pairs;
    } else {
        return stored;
    }
}

/// Calls `multiply(index, operand)` for runs of `kRun`, while `is_wanted(index)` holds for a run's
/// first. Each is widened while the one before it is multiplied.
template <bool kFp8, int kRun, class Stored, std::size_t kCount, class IsWanted, class Multiply>
HALFBYTE_DEVICE void for_each_in_bf16(const std::array<Stored, kCount>& stored,
                                      const IsWanted& is_wanted, const Multiply& multiply) {
    constexpr int kLast = kCount - 1;
    auto next = in_bf16<kFp8>(stored[0]);
#pragma unroll
    for (int i = 0; i <= kLast; ++i) {
        if (i % kRun == 0 && !is_wanted(i)) {
            break;
        }
        const auto operand = next;
        next = in_bf16<kFp8>(stored[lesser(i + 1, kLast)]);
        if constexpr (kFp8) {
            isa::have_ready(next);
        }
        multiply(i, operand);
    }
}

/// The tokens that a block works on between two barriers. Each wave loads, and then scores, a share
/// of the columns of one tile of them.
template <TokenLayout kLayout>
struct TokenStage {
    static constexpr bool kFp8 = is_fp8(kLayout);
    static constexpr int kValueBytes = kFp8 ? 1 : 2;

    static constexpr int kTiles = kStepTiles == 1 ? 1 : 4 / kValueBytes;
    static constexpr int kKeys = kTiles * kTile;
    static constexpr int kShares = kWaves / kTiles;

    static constexpr int kChunkColumns = kChunkBytes / kValueBytes;
    static constexpr int kChunks = kMostValueWidth / kChunkColumns;
    static constexpr int kRopeChunks = 2 * kMostRopeWidth / kChunkBytes;

    // Of a wave.
    static constexpr int kOwnChunks = kChunks / kShares;
    static constexpr int kOwnRopeChunks = divide_up(kRopeChunks, kShares);
    static constexpr int kChunkLoads = sizeof(Words) / kLoadBytes;
    static constexpr int kLoads = (kOwnChunks + kOwnRopeChunks) * kChunkLoads + (kFp8 ? 1 : 0);

    struct KeyTile {
        std::array<Chunk, kChunks> columns;
        std::array<Chunk, kRopeChunks> rope;
    };

    /// Of this column of the four keys that the lane holds of a tile.
    HALFBYTE_DEVICE Sums read_scales(int column, int tile) const {
        return isa::read_shared<Sums>(
            &scales[column / kCacheScaleWidth][tile * kTile + sum_row(0)]);
    }

    alignas(Words) std::array<KeyTile, kTiles> tiles;
    std::array<std::array<float, kLanes>, kFp8 ? kScaleGroups : 0> scales;  // of each key
};

/// A wave's part in loading and scoring a stage.
template <TokenLayout kLayout>
struct WaveShare {
    using Stage = TokenStage<kLayout>;

    HALFBYTE_DEVICE int chunk(int index) const { return share * Stage::kOwnChunks + index; }

    /// With more shares than the RoPE key has chunks, it lies past the last.
    HALFBYTE_DEVICE int rope_chunk(int index) const {
        return share * Stage::kOwnRopeChunks + index;
    }

    int number = wave() & (kWaves - 1);
    int tile = number % Stage::kTiles;
    int share = number / Stage::kTiles;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
