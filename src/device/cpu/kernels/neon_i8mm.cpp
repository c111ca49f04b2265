// For CPUs with the int8 matrix and BF16 extensions, both of which Armv8.6 requires.

#include "device/cpu/kernels/neon_dotprod.h"

namespace halfbyte {
namespace {

struct NeonI8mm : NeonDotprod {
    static constexpr int kDotRows = 2;

    /// Each half of an operand is eight values of one row, or of one output. The sums are the
    /// first row's two outputs, then the second row's.
    HB_INLINE static Ints add_two_by_two(Ints sums, Ints rows, Ints outputs) {
        return vmmlaq_s32(sums, bits_as<int8x16_t>(rows), bits_as<int8x16_t>(outputs));
    }

    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return bits_as<Ints>(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first), second));
    }

    /// The values are exact, so their floats' upper halves need no rounding.
    HB_INLINE static Ints e4m3_to_bf16(const std::byte* from) {
        const float16x8_t small = e4m3_as_f16(load<int8x8_t>(from));
        return bits_as<Ints>(unzip<1>(bits_as<Halves>(vcvt_f32_f16(vget_low_f16(small)) * 256),
                                      bits_as<Halves>(vcvt_high_f32_f16(small) * 256)));
    }

    /// `bfdot` rounds in its own way, but alike in every lane and for any number of rows. `right`
    /// repeats one pair, which g++ would really copy to every lane for the intrinsic.
    HB_INLINE static Floats add_bf16_pairs(Floats sum, Ints left, Ints right) {
        asm("bfdot %0.4s, %1.8h, %2.2h[0]" : "+w"(sum) : "w"(left), "w"(right[0]));
        return sum;
    }
};

}  // namespace

extern const Kernels kNeonI8mmKernels = make_kernels<NeonI8mm>(
    "neon-i8mm", "FP4 and integers by int8 activations, BF16 and FP8 by BF16, all else by float32");

}  // namespace halfbyte
