#pragma once

// Finding and unpacking each format of weights.

#include "device/gpu/arguments/amd_products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A lane's weights in one step of a tile, as they are stored.
template <Reader kReader>
using Run = std::array<Words, run_chunks_of(kReader)>;

template <Reader kReader>
HALFBYTE_DEVICE const std::byte* values_of_tile(const Weight& weight, int tile) {
    return weight.values + std::int64_t{tile} * steps_of(weight, kReader) * step_bytes_of(kReader);
}

/// Of one step.
HALFBYTE_DEVICE int scale_word_bytes(const Weight& weight) {
    return weight.column_scales * static_cast<int>(sizeof(Word));
}

HALFBYTE_DEVICE int scale_word_offset(const Weight& weight, int run) {
    return (run & (weight.column_scales - 1)) * static_cast<int>(sizeof(Word));
}

template <Reader kReader>
HALFBYTE_DEVICE const std::byte* scales_of_tile(const Weight& weight, int tile) {
    return weight.scales + std::int64_t{tile / tiles_in_word_of(kReader)} *
                               steps_of(weight, kReader) * scale_word_bytes(weight);
}

/// Moves a tile's scale to the low bits of the word that has it.
template <Reader kReader>
HALFBYTE_DEVICE Word scale_in_word(Word word, int tile) {
    return word >> (8 * scale_bytes_of(kReader) * (tile & (tiles_in_word_of(kReader) - 1)));
}

/// Moved into a byte, an E2M1 code is the E4M3 code of a 64th of its value.
HALFBYTE_DEVICE Piece widen_fp4(Word codes, float scale) {
    const Float4 even =
        widen_fp8((codes & 0x08080808) << 4 | (codes & 0x07070707) << 2, 64 * scale);
    const Float4 odd = widen_fp8((codes & 0x80808080) | (codes & 0x70707070) >> 2, 64 * scale);
    return {even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]};
}

/// In a byte of its own, an INT4 code is the E4M3 code of a 512th of itself.
HALFBYTE_DEVICE Piece widen_int4(Word codes, float scale) {
    const Float4 even = widen_fp8(codes & 0x0F0F0F0F, 1);
    const Float4 odd = widen_fp8(codes >> 4 & 0x0F0F0F0F, 1);
    Piece values = {};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        values[i] =
            __builtin_fmaf((i % 2 == 0 ? even : odd)[i / 2], 512 * scale, -kInt4Offset * scale);
    }
    return values;
}

/// One of a run's pieces. A product leaves NVFP4's scale for the `tensor` until its end.
template <Reader kReader>
HALFBYTE_DEVICE Piece widen_run(const Run<kReader>& run, Word scale, int piece,
                                TensorScale tensor = {}) {
    if constexpr (kReader == Reader::bf16) {
        return widen_bf16(run[0]);
    } else if constexpr (kReader == Reader::fp8) {
        const Words codes = run[piece / 2];
        return join(widen_fp8(codes[piece % 2 * 2], std::bit_cast<float>(scale)),
                    widen_fp8(codes[piece % 2 * 2 + 1], std::bit_cast<float>(scale)));
    } else if constexpr (kReader == Reader::int8) {
        Piece values = {};
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            const Word codes = run[piece / 2][piece % 2 * 2 + i / 4];
            values[i] = static_cast<std::int8_t>(codes >> (8 * (i % 4))) * from_bf16(scale);
        }
        return values;
    } else if constexpr (kReader == Reader::int4) {
        return widen_int4(run[0][piece], from_bf16(scale));
    } else if constexpr (kReader == Reader::nvfp4) {
        return widen_fp4(run[0][piece],
                         widen_fp8(scale, 1)[piece / 2] * tensor.multiplier / tensor.divisor);
    } else {
        return widen_fp4(run[0][piece], from_e8m0(scale));
    }
}

template <Reader kReader>
HALFBYTE_DEVICE void decode_row(const Weight& weight, int row, float factor, const Rows& output) {
    constexpr int kRunsInRow = kRuns / kTile;
    constexpr int kColumns = step_of(kReader) / kRunsInRow;
    const int tile = row / kTile;

    for (int index = thread(); index * kColumns < weight.columns; index += kThreads) {
        const int step = index / kRunsInRow;
        const int place = index % kRunsInRow * kTile + row % kTile;
        Run<kReader> run = {};
#pragma unroll
        for (int i = 0; i < run_chunks_of(kReader); ++i) {
            run[i] =
                load<Words>(values_of_tile<kReader>(weight, tile) + step * step_bytes_of(kReader) +
                            (i * kRuns + place) * sizeof(Words));
        }
        Word scale = 0;
        if constexpr (kReader != Reader::bf16) {
            scale = load<Word>(scales_of_tile<kReader>(weight, tile) +
                               step * scale_word_bytes(weight) + scale_word_offset(weight, place));
        }

#pragma unroll
        for (int piece = 0; piece < kColumns / kPiece; ++piece) {
            Piece values = widen_run<kReader>(run, scale_in_word<kReader>(scale, tile), piece,
                                              weight.tensor_scale);
#pragma unroll
            for (float& value : values) {
                value *= factor;
            }
            write_piece(output, 0, 0, index * kColumns + piece * kPiece, values);
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
