#pragma once

// FP4 and integer weights, as `block_product.h` reads them. A block of a panel is the words of
// codes for each lane of two vectors, then each of the block's scales for every lane.

#include "device/cpu/kernels/int8_block.h"

namespace halfbyte {
namespace {

/// Converts a block's integer sum, and then multiplies it by both scales.
template <class Simd, class IntegerDots>
struct ScaledSums {
    using Floats = Simd::Floats;
    using Dots = IntegerDots;

    HB_INLINE static auto start(std::int32_t correction, Floats /*scales*/) {
        return Dots::start(correction);
    }

    HB_INLINE static Floats add(Floats sum, Simd::Ints dots, Floats scales, float row_scale) {
        return Simd::fma(__builtin_convertvector(Dots::finish(dots), Floats), scales * row_scale,
                         sum);
    }
};

/// The parts of a format with 4-bit codes. On x86 a weight w is used as `Factor` * w + `Offset`.
template <class Simd, int Groups, int Factor, int Offset>
struct NibbleCodes : ScaledSums<Simd, typename Simd::Fp4Dots> {
    using Ints = Simd::Ints;
    using Block = Int8Block<Groups>;

    static constexpr int kGroups = Groups;
    static constexpr int kCodeBytes = kBlock / 2;
    static constexpr int kGroupWords = 8 / Groups;

    HB_INLINE static void fill(Block& block, const Ints* rounded, float largest) {
        HB_UNROLL
        for (int half = 0; half < 2; ++half) {
            const Bytes16 bytes = Simd::narrow(rounded + half * 16 / Simd::kLanes);
            store(block.words + 4 * half, __builtin_shufflevector(bytes, bytes, 0, 2, 4, 6, 1, 3, 5,
                                                                  7, 8, 10, 12, 14, 9, 11, 13, 15));
        }
        HB_UNROLL
        for (int group = 0; group < Groups; ++group) {
            std::int32_t words[8] = {};
            __builtin_memcpy(words, block.words + group * kGroupWords, 4 * kGroupWords);
            block.starts[group] = Simd::offset_correction(words, Offset);
        }
        block.scale = largest / (127 * Factor);
    }

    HB_INLINE static Ints read_nibbles(const std::byte* codes, int word) {
        const auto packed = load<Ints>(codes + word / 2 * sizeof(Ints));
        return (packed >> word % 2 * 4) & 0x0F0F0F0F;
    }
};

template <class Simd, int Groups>
struct Fp4Codes : NibbleCodes<Simd, Groups, 2, kWeightOffset> {
    HB_INLINE static Simd::Ints read_word(const std::byte* codes, int word) {
        return Simd::decode_fp4(Fp4Codes::read_nibbles(codes, word));
    }
};

template <class Simd>
struct Mxfp4Weights : Fp4Codes<Simd, 1> {
    static constexpr int kScaleBytes = 1;

    HB_INLINE static auto read_scales(const Panel& /*panel*/, const std::byte* codes) {
        return bits_as<typename Simd::Floats>(Simd::widen_bytes(codes) << 23);
    }
};

/// Where the integer sums are 32 bits wide, they run in the low bits of a float whose last place
/// is worth the block's scale. Subtracting that float leaves the scaled sum, exactly, and spares
/// the multipliers a tenth of their work.
template <class Simd>
    requires Simd::Fp4Dots::kFillsLanes
struct Mxfp4Weights<Simd> : Fp4Codes<Simd, 1> {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;

    static constexpr int kScaleBytes = 1;

    /// A scale above 2^104 has no such float, and gives NaN.
    HB_INLINE static Floats read_scales(const Panel& /*panel*/, const std::byte* codes) {
        const Ints exponents = smaller(Simd::widen_bytes(codes) + 23, splat<Ints>(255));
        return bits_as<Floats>(exponents << 23 | 1 << 22);
    }

    HB_INLINE static Ints start(std::int32_t correction, Floats bases) {
        return bits_as<Ints>(bases) + correction;
    }

    HB_INLINE static Floats add(Floats sum, Ints dots, Floats bases, float row_scale) {
        return Simd::fma(bits_as<Floats>(dots) - bases, splat<Floats>(row_scale), sum);
    }
};

template <class Simd>
struct Nvfp4Weights : Fp4Codes<Simd, 2> {
    static constexpr int kScaleBytes = 1;

    HB_INLINE static auto read_scales(const Panel& panel, const std::byte* codes) {
        return Simd::e4m3_over_256(codes) * (256 * panel.tensor_scale);
    }
};

template <class Simd>
struct Bf16Scales {
    static constexpr int kScaleBytes = 2;

    HB_INLINE static auto read_scales(const Panel& /*panel*/, const std::byte* codes) {
        return bits_as<typename Simd::Floats>(Simd::widen_halves(codes) << 16);
    }
};

template <class Simd>
struct Int4Weights : NibbleCodes<Simd, 1, 1, kInt4Offset>, Bf16Scales<Simd> {
    /// A code is already the unsigned weight that x86 wants.
    HB_INLINE static Simd::Ints read_word(const std::byte* codes, int word) {
        if constexpr (requires { &Simd::decode_int4; }) {
            return Simd::decode_int4(Int4Weights::read_nibbles(codes, word));
        } else {
            return Int4Weights::read_nibbles(codes, word);
        }
    }
};

template <class Simd>
struct Int8Weights : ScaledSums<Simd, typename Simd::Int8Dots>, Bf16Scales<Simd> {
    using Ints = Simd::Ints;
    using Block = Int8Block<1>;

    static constexpr int kGroups = 1;
    static constexpr int kCodeBytes = kBlock;

    HB_INLINE static void fill(Block& block, const Ints* rounded, float largest) {
        store(block.words, Simd::narrow(rounded));
        store(block.words + 4, Simd::narrow(rounded + 16 / Simd::kLanes));
        Ints sums = {};
        HB_UNROLL
        for (int i = 0; i < kBlock / Simd::kLanes; ++i) {
            sums += rounded[i] << 24 >> 24;  // a NaN leaves anything in the higher bits
        }
        block.starts[0] = -kInt8Offset * fold(sums, kAdd);
        block.scale = largest / 127;
    }

    HB_INLINE static Ints read_word(const std::byte* codes, int word) {
        return load<Ints>(codes + word * sizeof(Ints)) ^ Simd::Int8Dots::kFlippedBits;
    }
};

}  // namespace
}  // namespace halfbyte
