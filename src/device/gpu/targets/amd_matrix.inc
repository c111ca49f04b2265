// AMD's matrix instructions, and the conversions that feed them.

namespace halfbyte::gpu::isa {

HALFBYTE_DEVICE Float4 widen_native_fp8(Word codes) {
    const auto low = __builtin_amdgcn_cvt_pk_f32_fp8(codes, false);
    const auto high = __builtin_amdgcn_cvt_pk_f32_fp8(codes, true);
    return Float4{low[0], low[1], high[0], high[1]};
}

#if defined(__gfx950__)

HALFBYTE_DEVICE Float4 widen_e4m3(Word codes) {
    return widen_native_fp8(codes);
}

template <bool kHigh>
HALFBYTE_DEVICE Word e4m3_to_bf16(Word codes, float scale) {
    return __builtin_bit_cast(Word, __builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(codes, scale, kHigh));
}

HALFBYTE_DEVICE Float4 mfma_16x16x32_bf16(Words a, Words b, Float4 c) {
    using Halves8 = __bf16 __attribute__((ext_vector_type(8)));
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(__builtin_bit_cast(Halves8, a),
                                                   __builtin_bit_cast(Halves8, b), c, 0, 0, 0);
}

using ScaledOperand = int __attribute__((ext_vector_type(8)));
inline constexpr int kE4m3Operand = 0;
inline constexpr int kE2m1Operand = 4;

HALFBYTE_DEVICE ScaledOperand scaled_operand(const std::array<Words, 2>& halves) {
    return __builtin_bit_cast(ScaledOperand,
                              __builtin_shufflevector(halves[0], halves[1], 0, 1, 2, 3, 4, 5, 6, 7));
}

/// The selector is a part of the instruction, so `a_byte` should be a constant once inlined.
template <bool kFp4, int kMostByte = 3>
HALFBYTE_DEVICE Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b,
                                            Word b_scale, Float4 c, int a_byte = 0) {
    if constexpr (kMostByte > 0) {
        if (a_byte < kMostByte) {
            return mfma_scale_16x16x128<kFp4, kMostByte - 1>(a, a_scale, b, b_scale, c, a_byte);
        }
    }
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
        scaled_operand({a, Words{}}), scaled_operand(b), c, kE2m1Operand,
        kFp4 ? kE2m1Operand : kE4m3Operand, kMostByte, a_scale, 0, b_scale);
}

#else

HALFBYTE_DEVICE Float4 widen_e4m3_fnuz(Word codes) {
    return widen_native_fp8(codes);
}

HALFBYTE_DEVICE Float4 mfma_16x16x16_bf16(std::array<Word, 2> a, std::array<Word, 2> b, Float4 c) {
    using Halves4 = short __attribute__((ext_vector_type(4)));
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(__builtin_bit_cast(Halves4, a),
                                                     __builtin_bit_cast(Halves4, b), c, 0, 0, 0);
}

#endif

/// The compiler moves no instruction at all across it.
HALFBYTE_DEVICE void keep_schedule() {
    __builtin_amdgcn_sched_barrier(0);
}

/// Ends a stretch of code that has so many matrix instructions, reads of shared memory and loads,
/// and spreads the last two evenly among the first. A wave issues in order, so a burst of accesses
/// would keep the matrix unit waiting.
template <int kProducts, int kReads, int kLoads>
HALFBYTE_DEVICE void interleave() {
    constexpr int kMatrixMask = 0x8;
    constexpr int kMemoryMask = 0x10;
    constexpr int kSharedReadMask = 0x100;
    constexpr int kAccesses = kReads + kLoads;
    if constexpr (kAccesses == 0) {
        keep_schedule();
    } else {
        constexpr int kShare = kProducts / kAccesses;
        __builtin_amdgcn_sched_group_barrier(kReads > 0 ? kSharedReadMask : kMemoryMask, 1, 0);
        if constexpr (kShare > 0) {
            __builtin_amdgcn_sched_group_barrier(kMatrixMask, kShare, 0);
        }
        interleave<kProducts - kShare, (kReads > 0 ? kReads - 1 : 0),
                   (kReads > 0 ? kLoads : kLoads - 1)>();
    }
}

}  // namespace halfbyte::gpu::isa
