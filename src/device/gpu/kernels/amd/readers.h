#pragma once

// How each format of weights reaches the matrix instruction.

#include "device/gpu/arguments/amd_products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Thirty-two weights as they are stored.
template <Reader kReader>
struct Run {
    std::array<Words, chunks_of(kReader)> chunks;
    Word scale;
};

template <Reader kReader>
HALFBYTE_DEVICE Run<kReader> load_run(const Weight& weight, int tile, int step, int index) {
    constexpr int kChunks = chunks_of(kReader);
    constexpr int kScaleBytes = scale_bytes_of(kReader);
    const std::int64_t place = std::int64_t{tile} * steps_of(weight) + step;

    Run<kReader> run = {};
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
        run.chunks[i] =
            load<Words>(weight.values + ((place * kChunks + i) * kRuns + index) * sizeof(Words));
    }
    const std::byte* scale =
        weight.scales +
        (place * weight.column_scales + (index & (weight.column_scales - 1))) * kScaleBytes;
    if constexpr (kScaleBytes == 1) {
        run.scale = load<std::uint8_t>(scale);
    } else if constexpr (kScaleBytes == 2) {
        run.scale = load<std::uint16_t>(scale);
    } else if constexpr (kScaleBytes == 4) {
        run.scale = load<Word>(scale);
    }
    return run;
}

/// A lane's share of one step of a tile.
template <Reader kReader>
using HeldRuns = std::array<Run<kReader>, kHeld>;

template <Reader kReader>
HALFBYTE_DEVICE HeldRuns<kReader> load_held(const Weight& weight, int tile, int step) {
    // Past the last column the activations are zero, so any weights will do that cost no traffic.
    const bool inside = step * kStep + held_piece() * kMxBlock < weight.columns;
    const int first = inside ? kTile * held_piece() : 0;

    HeldRuns<kReader> runs = {};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
        runs[i] = load_run<kReader>(weight, tile, step, first + held_row(i));
    }
    return runs;
}

/// Moved into a byte, an E2M1 code is the E4M3 code of a 64th of its value.
HALFBYTE_DEVICE Piece widen_fp4(Word codes, float scale) {
    const Float4 even =
        widen_fp8((codes & 0x08080808) << 4 | (codes & 0x07070707) << 2, 64 * scale);
    const Float4 odd = widen_fp8((codes & 0x80808080) | (codes & 0x70707070) >> 2, 64 * scale);
    return {even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]};
}

/// One of a run's four pieces. A product leaves NVFP4's scale for the `tensor` until its end.
template <Reader kReader>
HALFBYTE_DEVICE Piece widen_run(const Run<kReader>& run, int piece, TensorScale tensor = {}) {
    if constexpr (kReader == Reader::bf16) {
        return widen_bf16(run.chunks[piece]);
    } else if constexpr (kReader == Reader::fp8) {
        const Words codes = run.chunks[piece / 2];
        const auto scale = std::bit_cast<float>(run.scale);
        return join(widen_fp8(codes[piece % 2 * 2], scale),
                    widen_fp8(codes[piece % 2 * 2 + 1], scale));
    } else if constexpr (kReader == Reader::int8) {
        Piece values = {};
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            const Word codes = run.chunks[piece / 2][piece % 2 * 2 + i / 4];
            values[i] = static_cast<std::int8_t>(codes >> (8 * (i % 4))) * from_bf16(run.scale);
        }
        return values;
    } else if constexpr (kReader == Reader::nvfp4) {
        const float scale = widen_fp8(run.scale, 1)[piece / 2];
        return widen_fp4(run.chunks[0][piece], scale * tensor.multiplier / tensor.divisor);
    } else {
        return widen_fp4(run.chunks[0][piece], from_e8m0(run.scale));
    }
}

template <Reader kReader>
HALFBYTE_DEVICE void decode_row(const Weight& weight, int row, float scale, const Rows& output) {
    for (int index = thread(); index * kMxBlock < weight.columns; index += kThreads) {
        const Run<kReader> run =
            load_run<kReader>(weight, row / kTile, index / 4, index % 4 * kTile + row % kTile);
#pragma unroll
        for (int piece = 0; piece < kMxBlock / kPiece; ++piece) {
            Piece values = widen_run(run, piece, weight.tensor_scale);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[i] *= scale;
            }
            write_piece(output, 0, 0, index * kMxBlock + piece * kPiece, values);
        }
    }
}

/// A step takes `kParts` multiplications. These readers unpack the weights to BF16 in registers,
/// which is exact for both 4-bit formats.
///
/// `input.chunk(i, c)` is the c-th 16 bytes of the step in the i-th row that the lane holds.
template <Reader kReader>
struct Feed {
    static constexpr Encoding kInput = Encoding::bf16;
    static constexpr int kParts = 4;
    using Left = Fragment;
    using Right = Fragment;

    static HALFBYTE_DEVICE Left left(const HeldRuns<kReader>& runs, int part) {
        Fragment weights = {};
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
            if constexpr (kReader == Reader::bf16) {
                weights[i] = runs[i].chunks[part];
            } else {
                weights[i] = narrow(widen_run(runs[i], part));
            }
        }
        return weights;
    }

    template <class Input>
    static HALFBYTE_DEVICE Right right(const Input& input, int part) {
        Fragment values = {};
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
            values[i] = input.chunk(i, kParts * held_piece() + part);
        }
        return values;
    }

    static HALFBYTE_DEVICE void multiply(const Left& left, const Right& right, Sums& sums) {
        multiply_bf16(left, right, sums);
    }
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
