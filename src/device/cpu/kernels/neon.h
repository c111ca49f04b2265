#pragma once

// What every 64-bit Arm CPU has. The later sets build on it.

#include <arm_neon.h>

#include "device/cpu/kernels/table.h"

namespace halfbyte {
namespace {

struct Neon {
    using Floats = Floats4;
    using Ints = Ints4;
    using Halves = Halves8;
    using Longs = Longs2;

    static constexpr int kLanes = 4;
    static constexpr int kTileRows = 8;

    /// How many rows one integer instruction multiplies; see `neon_product.h`.
    static constexpr int kDotRows = 1;

    HB_INLINE static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }

    HB_INLINE static int8x8_t load_four(const std::byte* from) {
        return bits_as<int8x8_t>(vdup_n_s32(load<std::int32_t>(from)));
    }

    HB_INLINE static Ints widen_bytes(const std::byte* from) {
        const uint16x8_t halves = vmovl_u8(bits_as<uint8x8_t>(load_four(from)));
        return bits_as<Ints>(vmovl_u16(vget_low_u16(halves)));
    }

    HB_INLINE static Ints widen_halves(const std::byte* from) {
        return bits_as<Ints>(vmovl_u16(load<uint16x4_t>(from)));
    }

    HB_INLINE static Floats from_f16(const std::byte* from) {
        return vcvt_f32_f16(load<float16x4_t>(from));
    }

    /// E4M3's bits, moved to their places in an F16, have a 256th of its value; subnormals too.
    HB_INLINE static float16x8_t e4m3_as_f16(int8x8_t codes) {
        return bits_as<float16x8_t>(vbicq_s16(vshll_n_s8(codes, 7), vdupq_n_s16(0x4000)));
    }

    HB_INLINE static Floats e4m3_over_256(const std::byte* from) {
        return vcvt_f32_f16(vget_low_f16(e4m3_as_f16(load_four(from))));
    }

    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return round_to_bf16<Neon>(first, second);
    }

    HB_INLINE static Bytes16 narrow(const Ints* sixteen) {
        const auto halves = [](const Ints* eight) {
            return bits_as<Bytes16>(unzip<0>(bits_as<Halves>(eight[0]), bits_as<Halves>(eight[1])));
        };
        return unzip<0>(halves(sixteen), halves(sixteen + 2));
    }

    /// Both sides of Arm's products may be signed, so the weights need no offset.
    HB_INLINE static Ints decode_fp4(Ints codes) {
        constexpr Bytes16 kSignedWeights = kUnsignedWeights - kWeightOffset;
        return bits_as<Ints>(vqtbl1q_s8(kSignedWeights, bits_as<uint8x16_t>(codes)));
    }

    HB_INLINE static Ints decode_int4(Ints codes) {
        return bits_as<Ints>(bits_as<Bytes16>(codes) - kInt4Offset);
    }

    HB_INLINE static std::int32_t offset_correction(const std::int32_t* /*words*/, int /*offset*/) {
        return 0;
    }

    /// Adds to each lane the dot product of its four weights with one of the four words.
    template <int Word>
    HB_INLINE static Ints add_dots(Ints sums, Ints weights, Ints words) {
        const auto left = bits_as<int8x16_t>(weights);
        const auto right = bits_as<int8x16_t>(vdupq_laneq_s32(words, Word));
        // Two products fit in 16 bits, since no activation is -128.
        return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)),
                                            vmull_high_s8(left, right)));
    }

    struct Dots {
        static constexpr bool kFillsLanes = false;
        static constexpr std::int32_t kFlippedBits = 0;

        HB_INLINE static Ints finish(Ints sums) { return sums; }
    };

    using Fp4Dots = Dots;
    using Int8Dots = Dots;
};

}  // namespace
}  // namespace halfbyte
