#pragma once

#include "device/cpu/kernels/neon_product.h"

namespace halfbyte {
namespace {

struct NeonDotprod : Neon {
    template <int Word>
    HB_INLINE static Ints add_dots(Ints sums, Ints weights, Ints words) {
        return vdotq_laneq_s32(sums, bits_as<int8x16_t>(weights), bits_as<int8x16_t>(words), Word);
    }
};

}  // namespace
}  // namespace halfbyte
