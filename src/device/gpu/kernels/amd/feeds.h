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

/// Whether the weights are widened to BF16 in registers, which is exact for FP4.
constexpr bool unpacks(Reader reader) {
    return reader != Reader::bf16 && input_of(reader) == Encoding::bf16;
}

/// Which 16 bytes of a row's step are a lane's i-th. A lane that unpacks meets its own run. For
/// FP8 the instruction wants two halves of 64 columns.
template <Reader kReader>
HALFBYTE_DEVICE int input_chunk(int i) {
    return unpacks(kReader) ? 4 * held_piece() + i : 4 * i + held_piece();
}

/// A lane needs the scales of its run, or with `fp8_blocks` those of its four sums.
template <Reader kReader>
using WeightScales = std::conditional_t<kReader == Reader::fp8_blocks, Float4, Word>;

template <Reader kReader>
HALFBYTE_DEVICE int weight_scale_word() {
    return kReader == Reader::fp8_blocks ? sum_row(0) : lane();
}

template <Reader kReader, std::size_t kRowTiles>
HALFBYTE_DEVICE void add_piece(Words weights, const std::array<Input<kReader>, kRowTiles>& inputs,
                               int piece, std::array<Sums, kRowTiles>& sums) {
#pragma unroll
    for (std::size_t i = 0; i < kRowTiles; ++i) {
        multiply_bf16({weights}, {inputs[i].chunks[piece]}, sums[i]);
    }
}

/// Adds one tile's step for all of a wave's rows. Its scale is the `tile`-th in `scales`.
template <Reader kReader, std::size_t kRowTiles>
    requires(input_of(kReader) == Encoding::bf16 && kReader != Reader::fp8_blocks)
HALFBYTE_DEVICE void add_step(const Run<kReader>& run, Word scales, int tile,
                              const std::array<Input<kReader>, kRowTiles>& inputs,
                              std::array<Sums, kRowTiles>& sums) {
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
        add_piece(weights, inputs, piece, sums);
    }
}

#ifdef HALFBYTE_CHIP_HAS_FP4

template <Reader kReader, std::size_t kRowTiles>
    requires(input_of(kReader) != Encoding::bf16)
HALFBYTE_DEVICE void add_step(const Run<kReader>& run, Word scales, int tile,
                              const std::array<Input<kReader>, kRowTiles>& inputs,
                              std::array<Sums, kRowTiles>& sums) {
#pragma unroll
    for (std::size_t i = 0; i < kRowTiles; ++i) {
        const Input<kReader>& input = inputs[i];
        sums[i] = isa::mfma_scale_16x16x128<kReader == Reader::mxfp4_by_fp4>(
            run[0], scales, {input.chunks.front(), input.chunks.back()},
            input.scales >> (8 * held_piece()), sums[i], tile);
    }
}

/// Without their scale the codes widen exactly, two with one instruction.
template <Reader kReader, std::size_t kRowTiles>
    requires(kReader == Reader::fp8_blocks)
HALFBYTE_DEVICE void add_step(const Run<kReader>& run, Float4 scales, int /*tile*/,
                              const std::array<Input<kReader>, kRowTiles>& inputs,
                              std::array<Sums, kRowTiles>& sums) {
    std::array<Sums, kRowTiles> unscaled = {};
#pragma unroll
    for (int piece = 0; piece < Input<kReader>::kChunks; ++piece) {
        const Word low = run[piece / 2][piece % 2 * 2];
        const Word high = run[piece / 2][piece % 2 * 2 + 1];
        add_piece(Words{isa::e4m3_to_bf16<false>(low, 1), isa::e4m3_to_bf16<true>(low, 1),
                        isa::e4m3_to_bf16<false>(high, 1), isa::e4m3_to_bf16<true>(high, 1)},
                  inputs, piece, unscaled);
    }
#pragma unroll
    for (std::size_t i = 0; i < kRowTiles; ++i) {
#pragma unroll
        for (int sum = 0; sum < kSums; ++sum) {
            sums[i][sum] = __builtin_fmaf(unscaled[i][sum], scales[sum], sums[i][sum]);
        }
    }
}

#endif

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
