#pragma once

// MXFP4 weights go into the scaled matrix instruction as they are stored, a whole step at a time.

#include "device/gpu/kernels/amd/readers.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

template <Reader kReader>
    requires(kReader == Reader::mxfp4_by_fp8 || kReader == Reader::mxfp4_by_fp4)
struct Feed<kReader> {
    static constexpr bool kByFp4 = kReader == Reader::mxfp4_by_fp4;
    static constexpr Encoding kInput = kByFp4 ? Encoding::mxfp4 : Encoding::mxfp8;
    static constexpr int kParts = 1;
    using Left = Run<kReader>;

    struct Right {
        std::array<Words, 2> chunks;
        Word scale;
    };

    static HALFBYTE_DEVICE Left left(const HeldRuns<kReader>& runs, int /*part*/) {
        return runs[0];
    }

    template <class Input>
    static HALFBYTE_DEVICE Right right(const Input& input, int /*part*/) {
        const Word scale = input.scale(held_piece());
        if constexpr (kByFp4) {
            return {{input.chunk(0, held_piece()), Words{}}, scale};
        } else {
            return {{input.chunk(0, held_fp8_chunk(0)), input.chunk(0, held_fp8_chunk(1))}, scale};
        }
    }

    static HALFBYTE_DEVICE void multiply(const Left& left, const Right& right, Sums& sums) {
        sums = isa::mfma_scale_16x16x128<kByFp4>(left.chunks[0], left.scale, right.chunks,
                                                 right.scale, sums);
    }
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
