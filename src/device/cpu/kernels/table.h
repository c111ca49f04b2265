#pragma once

#include "device/cpu/kernels/attention.h"
#include "device/cpu/kernels/block_product.h"
#include "device/cpu/kernels/elementwise.h"
#include "device/cpu/kernels/float_product.h"
#include "device/cpu/kernels/logits.h"
#include "device/cpu/kernels/paired_fp8.h"
#include "device/cpu/kernels/pool.h"
#include "device/cpu/kernels/recurrence.h"
#include "device/cpu/kernels/streams.h"
#include "device/cpu/kernels/weighted_sums.h"

namespace halfbyte {
namespace {

template <class Simd>
concept MultipliesBf16 = requires { &Simd::add_bf16_pairs; };

template <class Simd>
const ProductKernel& product(WeightFormat format) {
    switch (format) {
        case WeightFormat::f32:
            return kFloatProduct<Simd, F32Weights<Simd>>;
        case WeightFormat::f16:
            return kFloatProduct<Simd, F16Weights<Simd>>;
        case WeightFormat::bf16:
            if constexpr (MultipliesBf16<Simd>) {
                return kFloatProduct<Simd, NativeBf16Weights<Simd>>;
            } else {
                return kFloatProduct<Simd, WidenedBf16Weights<Simd>>;
            }
        case WeightFormat::fp8:
            if constexpr (MultipliesBf16<Simd>) {
                return kFloatProduct<Simd, Fp8AsBf16Weights<Simd>>;
            } else if constexpr (PairsFp8<Simd>) {
                return kPairedFp8Product<Simd>;
            } else {
                return kFloatProduct<Simd, Fp8Weights<Simd>>;
            }
        case WeightFormat::nvfp4:
            return kBlockProduct<Simd, Nvfp4Weights<Simd>>;
        case WeightFormat::int8:
            return kBlockProduct<Simd, Int8Weights<Simd>>;
        case WeightFormat::int4:
            return kBlockProduct<Simd, Int4Weights<Simd>>;
        case WeightFormat::mxfp4:
            break;
    }
    return kBlockProduct<Simd, Mxfp4Weights<Simd>>;
}

template <class Simd>
consteval Kernels make_kernels(const char* name, const char* summary) {
    return {
        .name = name,
        .summary = summary,
        .panel_width = 2 * Simd::kLanes,
        .product = product<Simd>,
        .rms_norm = rms_norm<Simd>,
        .add_scaled = add_scaled<Simd>,
        .swiglu = swiglu<Simd>,
        .add_weighted = add_weighted<Simd>,
        .blend = blend<Simd>,
        .widen_cached = widen_cached<Simd>,
        .pack_keys = pack_keys<Simd>,
        .pack_values = pack_values<Simd>,
        .exponentiate = exponentiate<Simd>,
        .sum_rectified = sum_rectified<Simd>,
        .mix = mix<Simd>,
        .dots = dots<Simd>,
        .sum_of_squares = sum_of_squares<Simd>,
        .pool = pool<Simd>,
        .logits = {largest_of<Simd>, weight_above<Simd>, skip_below<Simd>, skip_losers<Simd>},
        .recurrence = kRecurrenceKernels<Simd>,
    };
}

}  // namespace
}  // namespace halfbyte
