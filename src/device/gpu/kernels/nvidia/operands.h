#pragma once

// How each format of weights becomes the matrix instruction's first operand.

#include "device/gpu/arguments/nvidia_products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kSlabOperands = kSlab / kTile;

/// The scales of a slab, in one row and then in the row 8 below.
template <Reader kReader>
inline constexpr int kPairScaleBytes = 2 * slab_scale_bytes_of(kReader);

template <Reader kReader>
struct alignas(std::max(kPairScaleBytes<kReader>, 4)) PairScales {
    std::array<Word, std::max(kPairScaleBytes<kReader> / 4, 1)> words;
};

/// A lane's share of a slab, as it is stored. In an operand, pairs 0 and 2 are of the upper row.
template <Reader kReader>
struct Run {
    static constexpr int kChunks = chunks_of(kReader);

    /// In BF16, which is exact for both FP4 formats, and without the tensor's scale.
    HALFBYTE_DEVICE Words operand(int index) const {
        if constexpr (kReader == Reader::bf16) {
            return chunks[index];
        } else if constexpr (kReader == Reader::mxfp4) {
            return times(shifted_fp4(index), e8m0_twice(index / 2), e8m0_twice(2 + index / 2));
        } else if constexpr (kReader == Reader::nvfp4) {
            return times(fp4(index), twice(scale(index, 0)), twice(scale(index, 1)));
        } else if constexpr (kReader == Reader::int4) {
            return times(int4(index), bf16_twice(0, index / 2), bf16_twice(1, index / 2));
        } else {
            return narrow(values(index, {}));
        }
    }

    HALFBYTE_DEVICE Piece values(int index, TensorScale tensor) const {
        Piece values = codes(index);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            values[i] *= scale(index, i / 2 % 2) * tensor.multiplier / tensor.divisor;
        }
        return values;
    }

    std::array<Words, kChunks> chunks;
    PairScales<kReader> scales;

private:
    HALFBYTE_DEVICE Piece codes(int index) const {
        if constexpr (kChunks == 4) {
            return widen_bf16(chunks[index]);
        } else if constexpr (kChunks == 1) {
            return widen_bf16(kReader == Reader::int4 ? int4(index) : fp4(index));
        } else {
            const Word low = chunks[index / 2][index % 2 * 2];
            const Word high = chunks[index / 2][index % 2 * 2 + 1];
            return kReader == Reader::fp8 ? join(isa::widen_e4m3(low), isa::widen_e4m3(high))
                                          : join(widen_int8(low), widen_int8(high));
        }
    }

    HALFBYTE_DEVICE float scale(int index, int row) const {
        const int block = index / 2;
        if constexpr (kReader == Reader::fp8) {
            return std::bit_cast<float>(scales.words[2 * row + block]);
        } else if constexpr (kReader == Reader::int8 || kReader == Reader::int4) {
            return from_bf16(scales.words[row] >> (16 * block));
        } else if constexpr (kReader == Reader::nvfp4) {
            return isa::widen_e4m3(scales.words[row])[index];
        } else if constexpr (kReader == Reader::mxfp4) {
            return from_e8m0(scales.words[0] >> (8 * (2 * row + block))) *
                   from_e8m0(127 - kFp4Shift);
        } else {
            return 1;
        }
    }

    /// Moves each code's sign to BF16's, and the rest to the foot of the exponent, where BF16's
    /// subnormal numbers match E2M1's. By `kFp4Places`, a shift does that for three pairs, and a
    /// product for the last.
    HALFBYTE_DEVICE Words shifted_fp4(int index) const {
        const Word codes = chunks[0][index];
        const Word last = (codes >> 8 & 0x006C006C) * 0x1042;
        return Words{codes, codes << 3, codes << 6, last} & 0x81C081C0;
    }

    HALFBYTE_DEVICE Words fp4(int index) const {
        constexpr Word kFactor = ((127 + kFp4Shift) << 7) * 0x10001U;
        return times(shifted_fp4(index), kFactor, kFactor);
    }

    /// As the last bits of BF16's 128, a code needs no slow conversion.
    HALFBYTE_DEVICE Words int4(int index) const {
        constexpr Word kBase = 0x4300 * 0x10001U;
        constexpr Word kNegatedOffset = (kBase + kInt4Offset * 0x10001U) | 0x80008000;
        Words pairs = {};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const Word codes = chunks[0][index] >> (4 * i) & 0x000F000F;
            pairs[i] = isa::add_bf16_pairs(codes | kBase, kNegatedOffset);
        }
        return pairs;
    }

    HALFBYTE_DEVICE Word bf16_twice(int row, int block) const {
        return isa::pick_bytes(scales.words[row], 0, 0x1010 + 0x2222 * block);
    }

    HALFBYTE_DEVICE Word e8m0_twice(int byte) const {
        return isa::pick_bytes(scales.words[0], 0, 0x4040 + 0x0101 * byte) << 7;
    }

    static HALFBYTE_DEVICE Word twice(float value) { return isa::pack_bf16(value, value); }

    static HALFBYTE_DEVICE Words times(Words pairs, Word upper, Word lower) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            pairs[i] = isa::multiply_bf16_pairs(pairs[i], i % 2 == 0 ? upper : lower);
        }
        return pairs;
    }

    /// As the last byte of 2^23, a code that is counted from -128 needs no slow conversion.
    static HALFBYTE_DEVICE Float4 widen_int8(Word codes) {
        constexpr float kOffset = 0x1p23F + 128;
        Float4 values = {};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            values[i] =
                std::bit_cast<float>(isa::pick_bytes(codes ^ 0x80808080, 0x4B000000, 0x7440 + i)) -
                kOffset;
        }
        return values;
    }
};

/// Chunk c of slab s is `kLanes` * (s * chunks + c) further.
template <Reader kReader>
HALFBYTE_DEVICE const Words* first_chunk(const Weight& weight, int tile, int lane) {
    return reinterpret_cast<const Words*>(weight.values) +
           std::int64_t{tile} * slabs_of(weight) * chunks_of(kReader) * kLanes + lane;
}

template <Reader kReader>
HALFBYTE_DEVICE const PairScales<kReader>* first_scales(const Weight& weight, int tile, int pair) {
    return reinterpret_cast<const PairScales<kReader>*>(weight.scales) +
           std::int64_t{tile} * weight.tile_scales + pair * weight.row_scales;
}

template <Reader kReader>
HALFBYTE_DEVICE void decode_row(const Weight& weight, int row, float scale, const Rows& output) {
    const int pair = row % 8;
    const bool is_lower = row % kTile >= 8;
    for (int index = thread(); index < 4 * slabs_of(weight); index += kThreads) {
        const int slab = index / 4;
        Run<kReader> run = {};
#pragma unroll
        for (int i = 0; i < run.kChunks; ++i) {
            run.chunks[i] =
                load<Words>(first_chunk<kReader>(weight, row / kTile, 4 * pair + index % 4) +
                            (slab * run.kChunks + i) * kLanes);
        }
        if constexpr (kReader != Reader::bf16) {
            run.scales =
                first_scales<kReader>(weight, row / kTile, pair)[slab * weight.column_scales];
        }
#pragma unroll
        for (int operand = 0; operand < kSlabOperands; ++operand) {
            const Piece values = run.values(operand, weight.tensor_scale);
            const int first = slab * kSlab + operand * kTile + 2 * (index % 4);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const int place = i / 2 * 4 + i % 2;
                if (first < weight.columns) {
                    write_value(output, 0, 0, first + i / 2 * 8 + i % 2,
                                (is_lower ? values[place + 2] : values[place]) * scale);
                }
            }
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
