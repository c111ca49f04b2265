#pragma once

#include "backends/cpu/kernels/avx512.h"

namespace halfbyte {
namespace {

struct Avx512Bf16 : Avx512 {
    HB_INLINE static Ints to_bf16(Floats first, Floats second) {
        return bits_as<Ints>(_mm512_cvtne2ps_pbh(second, first));
    }

    HB_INLINE static Floats add_bf16_pairs(Floats sum, Ints left, Ints right) {
        return _mm512_dpbf16_ps(sum, bits_as<__m512bh>(left), bits_as<__m512bh>(right));
    }
};

}  // namespace
}  // namespace halfbyte
