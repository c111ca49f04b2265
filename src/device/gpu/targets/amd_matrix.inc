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

template <bool kFp4>
HALFBYTE_DEVICE Float4 mfma_scale_16x16x128(Words a, Word a_scale, const std::array<Words, 2>& b,
                                            Word b_scale, Float4 c) {
    using Ints8 = int __attribute__((ext_vector_type(8)));
    constexpr int kE4m3 = 0;
    constexpr int kE2m1 = 4;
    const auto left = __builtin_shufflevector(a, Words{}, 0, 1, 2, 3, 4, 5, 6, 7);
    const auto right = __builtin_shufflevector(b[0], b[1], 0, 1, 2, 3, 4, 5, 6, 7);
    return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
        __builtin_bit_cast(Ints8, left), __builtin_bit_cast(Ints8, right), c, kE2m1,
        kFp4 ? kE2m1 : kE4m3, 0, a_scale, 0, b_scale);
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

}  // namespace halfbyte::gpu::isa
