#pragma once

// The shape of a product's kernel, and where one stage of its operands lies in shared memory.

#include "device/gpu/kernels/amd/feeds.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

/// All but `stages` are powers of two.
struct Shape {
    Reader reader = Reader::none;
    int rows = 0;
    int outputs = 0;
    int depth = 0;  // the columns of a stage
    int stages = 0;
    int row_waves = 1;
    int output_waves = 1;
    int least_waves = 4;  // those that have nothing to multiply still fetch
    int parts = 1;        // a block has so many times `outputs`, and takes them in turn

    constexpr int waves() const { return std::max(row_waves * output_waves, least_waves); }
    constexpr int tiles() const { return outputs / kTile; }
    constexpr int steps() const { return depth / step_of(reader); }
    constexpr bool has_weight_scales() const { return reader != Reader::bf16; }
    constexpr bool has_input_scales() const { return input_of(reader) != Encoding::bf16; }

    /// A wave's tiles of all parts are neighbours.
    constexpr int tile_in_block(int tile, int part) const {
        const int of_wave = tiles() / output_waves;
        return tile + (tile / of_wave * (parts - 1) + part) * of_wave;
    }

    /// Neighbours whose scales come in one word. A gate's never share it with its up matrix's.
    constexpr int tiles_in_word() const {
        return std::clamp(tiles() / 2, 1, tiles_in_word_of(reader));
    }
};

/// If the host's ring is too small for two stages of BF16, its guest has several parts.
constexpr Shape guest_of(Shape host, int parts, int depth, int stages) {
    return {Reader::bf16,   host.rows,         host.outputs / parts, depth, stages,
            host.row_waves, host.output_waves, host.least_waves,     parts};
}

inline constexpr int kChunkBytes = sizeof(Words);
inline constexpr int kWordBytes = sizeof(Word);
inline constexpr int kLineBytes = 128;  // of the caches
inline constexpr int kLineChunks = kLineBytes / kChunkBytes;
inline constexpr int kWaveWordBytes = kLanes * kWordBytes;

/// A stage has four parts, of which the first two are as in memory:
///
///     weights        [tile][step][chunk][run]
///     weight scales  [tiles in a word][step][run]
///     inputs         [line][row][slot]
///     input scales   [row][step]
template <Shape kShape>
struct Stage {
    static constexpr Reader kReader = kShape.reader;
    static constexpr int kTileBytes = kShape.steps() * step_bytes_of(kReader);
    static constexpr int kScaleGroups = kShape.tiles() / kShape.tiles_in_word();
    static constexpr int kScaleGroupBytes =
        kShape.has_weight_scales() ? kShape.steps() * kWaveWordBytes : 0;
    static constexpr int kRowBytes = kShape.steps() * Input<kReader>::kStepBytes;
    static constexpr int kInputScaleBytes =
        kShape.has_input_scales() ? round_up(kShape.rows * kShape.steps(), kLanes) * kWordBytes : 0;
    static_assert(kRowBytes % kLineBytes == 0);

    static constexpr int kWeightScales = kShape.tiles() * kTileBytes;
    static constexpr int kInputs = kWeightScales + kScaleGroups * kScaleGroupBytes;
    static constexpr int kInputScales = kInputs + kShape.rows * kRowBytes;
    static constexpr int kBytes = kInputScales + kInputScaleBytes;

    // A read of 16 bytes serves some rows of a quarter of the wave together with the other rows of
    // the next quarter. They meet in no bank if those two read neighbouring slots, and each row
    // permutes its slots by its own number.

    static HALFBYTE_DEVICE int slot_of(int chunk, int row) {
        return (unpacks(kReader) ? chunk % 4 * 2 + chunk / 4 : chunk) ^ row % kLineChunks;
    }

    static HALFBYTE_DEVICE int chunk_in(int slot, int row) {
        slot ^= row % kLineChunks;
        return unpacks(kReader) ? slot % 2 * 4 + slot / 2 : slot;
    }

    static HALFBYTE_DEVICE int input_line(int line, int row) {
        return kInputs + (line * kShape.rows + row) * kLineBytes;
    }
};

/// With a range that the compiler knows.
template <Shape kShape>
HALFBYTE_DEVICE int own_wave() {
    return wave() & (kShape.waves() - 1);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
