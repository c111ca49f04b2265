#pragma once

// How one step of each reader reaches its matrix instruction.

#include "device/gpu/kernels/amd/readers.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

/// A lane's share of one step of 16 rows of the input.
template <Reader kReader>
struct Input {
    static constexpr int kStepBytes = encoded_value_bytes(input_of(kReader), step_of(kReader));
    static constexpr int kChunks = kStepBytes * kTile / kLanes / sizeof(Words);

    std::array<Words, kChunks> chunks;
    Word scales;  // of the row's four MX blocks
};

/// Whether the weights are widened to BF16 in registers, which is exact for both 4-bit formats.
constexpr bool unpacks(Reader reader) {
    return reader != Reader::bf16 && input_of(reader) == Encoding::bf16;
}

/// Which 16 bytes of a row's step are a lane's i-th. A lane that unpacks meets its own run. For
/// FP8 the instruction wants two halves of 64 columns.
template <Reader kReader>
HALFBYTE_DEVICE int input_chunk(int i) {
    return unpacks(kReader) ? 4 * held_piece() + i : 4 * i + held_piece();
}

/// The same among all of a tile's step. FP8 weights are stored for unpacking, and so have to be
/// gathered from two runs.
template <Reader kReader>
HALFBYTE_DEVICE int weight_chunk(int i) {
    if constexpr (kReader == Reader::fp8_by_fp8) {
        return held_piece() % 2 * kRuns + (2 * i + held_piece() / 2) * kTile + held_row(0);
    }
    return i * kRuns + lane();
}

/// A lane needs the scales of its run, or with `fp8_by_fp8` those of its four sums.
template <Reader kReader>
using WeightScales = std::conditional_t<kReader == Reader::fp8_by_fp8, Float4, Word>;

template <Reader kReader>
HALFBYTE_DEVICE int weight_scale_word() {
    return kReader == Reader::fp8_by_fp8 ? sum_row(0) : lane();
}

#ifdef HALFBYTE_CHIP_HAS_FP4

template <Reader kReader>
HALFBYTE_DEVICE Sums add_scaled_step(const Run<kReader>& run, WeightScales<kReader> scales,
                                     int tile, const Input<kReader>& input, Sums sums) {
    const Word input_scale = input.scales >> (8 * held_piece());
    if constexpr (kReader == Reader::fp8_by_fp8) {
        const Sums products = isa::mfma_fp8_by_mxfp8(run, input.chunks, input_scale, Sums{});
#pragma unroll
        for (int i = 0; i < kSums; ++i) {
            sums[i] = __builtin_fmaf(products[i], scales[i], sums[i]);
        }
        return sums;
    } else {
        return isa::mfma_scale_16x16x128<kReader == Reader::mxfp4_by_fp4>(
            run[0], scales, {input.chunks.front(), input.chunks.back()}, input_scale, sums, tile);
    }
}

#endif

/// Adds one tile's step for all of a wave's rows. Its scale is the `tile`-th in `scales`.
template <Reader kReader, std::size_t kRowTiles>
HALFBYTE_DEVICE void add_step(const Run<kReader>& run, WeightScales<kReader> scales, int tile,
                              const std::array<Input<kReader>, kRowTiles>& inputs,
                              std::array<Sums, kRowTiles>& sums) {
    if constexpr (input_of(kReader) == Encoding::bf16) {
#pragma unroll
        for (int piece = 0; piece < Input<kReader>::kChunks; ++piece) {
            Words weights = run[0];
            if constexpr (unpacks(kReader)) {
                const Piece values =
                    widen_run<kReader>(run, scale_in_word<kReader>(scales, tile), piece);
#pragma unroll
                for (int i = 0; i < kPiece / 2; ++i) {
                    weights[i] = pack_weights(values[2 * i], values[2 * i + 1]);
                }
            }
#pragma unroll
            for (std::size_t i = 0; i < kRowTiles; ++i) {
                multiply_bf16({weights}, {inputs[i].chunks[piece]}, sums[i]);
            }
        }
    } else {
#pragma unroll
        for (std::size_t i = 0; i < kRowTiles; ++i) {
            sums[i] = add_scaled_step(run, scales, tile, inputs[i], sums[i]);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
