#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/block_product.h"
#include "backends/cpu/kernels/elementwise.h"
#include "backends/cpu/kernels/float_product.h"

namespace halfbyte {
namespace {

template <class Simd, class Bf16Weights>
const ProductKernel& product(WeightFormat format) {
    switch (format) {
        case WeightFormat::f32:
            return kFloatProduct<Simd, F32Weights<Simd>>;
        case WeightFormat::f16:
            return kFloatProduct<Simd, F16Weights<Simd>>;
        case WeightFormat::bf16:
            return kFloatProduct<Simd, Bf16Weights>;
        case WeightFormat::fp8:
            return kFloatProduct<Simd, Fp8Weights<Simd>>;
        case WeightFormat::nvfp4:
            return kBlockProduct<Simd, Nvfp4Weights<Simd>>;
        case WeightFormat::int8:
            return kBlockProduct<Simd, Int8Weights<Simd>>;
        case WeightFormat::mxfp4:
            break;
    }
    return kBlockProduct<Simd, Mxfp4Weights<Simd>>;
}

template <class Simd, class Bf16Weights = WidenedBf16Weights<Simd>>
consteval Kernels make_kernels(const char* name, const char* summary) {
    return {
        .name = name,
        .summary = summary,
        .panel_width = 2 * Simd::kLanes,
        .product = product<Simd, Bf16Weights>,
        .rms_norm = rms_norm<Simd>,
        .add_scaled = add_scaled<Simd>,
        .swiglu = swiglu<Simd>,
        .log_sum_exp = log_sum_exp<Simd>,
        .decode_cached = decode_cached<Simd>,
        .dot_keys = dot_keys<Simd>,
        .exponentiate = exponentiate<Simd>,
        .add_weighted = add_weighted<Simd>,
        .sum_rectified = sum_rectified<Simd>,
    };
}

}  // namespace
}  // namespace halfbyte
