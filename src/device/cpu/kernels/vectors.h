#pragma once

// The kernels are written once, over the compiler's vector types and a `Simd` struct that holds
// what differs between instruction sets.
//
// Everything in this folder has internal linkage and calls no inline function from outside it. A
// shared inline function would be compiled for AVX-512 here, and the linker might keep that copy.

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/counter_rng.h"
#include "device/cpu/kernels.h"

namespace halfbyte {
namespace {

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));
using Ints4 = std::int32_t __attribute__((vector_size(16)));
using Ints8 = std::int32_t __attribute__((vector_size(32)));
using Ints16 = std::int32_t __attribute__((vector_size(64)));
using Halves8 = std::uint16_t __attribute__((vector_size(16)));
using Halves16 = std::uint16_t __attribute__((vector_size(32)));
using Halves32 = std::uint16_t __attribute__((vector_size(64)));
using Longs2 = std::uint64_t __attribute__((vector_size(16)));
using Longs4 = std::uint64_t __attribute__((vector_size(32)));
using Longs8 = std::uint64_t __attribute__((vector_size(64)));
using Bytes16 = std::int8_t __attribute__((vector_size(16)));

// Loops over registers must unroll, or their arrays live in memory.
#ifndef HB_UNROLL
#define HB_UNROLL _Pragma("GCC unroll 32")
#define HB_INLINE [[gnu::always_inline]] inline
#define HB_INLINE_LAMBDA __attribute__((always_inline))
// Keeps the compiler from moving the instruction that makes a vector to where it is used.
#define HB_PIN(vector) asm("" : "+v"(vector))
#endif

template <class Value>
HB_INLINE Value load(const void* from) {
    Value value;
    __builtin_memcpy(&value, from, sizeof value);
    return value;
}

template <class Value>
HB_INLINE void store(void* to, Value value) {
    __builtin_memcpy(to, &value, sizeof value);
}

template <class To, class From>
HB_INLINE To bits_as(From value) {
    return __builtin_bit_cast(To, value);
}

template <class Vector, class Scalar>
HB_INLINE Vector splat(Scalar value) {
    return value - Vector{};
}

template <class Value>
HB_INLINE Value larger(Value left, Value right) {
    return left > right ? left : right;
}

template <class Value>
HB_INLINE Value smaller(Value left, Value right) {
    return left < right ? left : right;
}

inline constexpr auto kAdd = [](auto left, auto right) { return left + right; };
inline constexpr auto kLarger = [](auto left, auto right) { return larger(left, right); };

/// Combines a vector's halves until four lanes are left.
template <class Vector, class Combine>
HB_INLINE auto fold_to_four(Vector v, Combine combine) {
    if constexpr (sizeof v == 64) {
        return fold_to_four(combine(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7),
                                    __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)),
                            combine);
    } else if constexpr (sizeof v == 32) {
        return combine(__builtin_shufflevector(v, v, 0, 1, 2, 3),
                       __builtin_shufflevector(v, v, 4, 5, 6, 7));
    } else {
        return v;
    }
}

template <class Vector, class Combine>
HB_INLINE auto fold(Vector vector, Combine combine) {
    auto four = fold_to_four(vector, combine);
    four = combine(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
    four = combine(four, __builtin_shufflevector(four, four, 1, 0, 3, 2));
    return four[0];
}

template <class Vector>
inline constexpr int kLanesOf = sizeof(Vector) / sizeof(Vector{}[0]);

/// The lanes of one half of each vector, in turn.
template <int Half, class Vector>
HB_INLINE Vector zip(Vector a, Vector b) {
    constexpr int kSize = kLanesOf<Vector>;
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return __builtin_shufflevector(a, b, (Lane / 2 + Half * kSize / 2 + Lane % 2 * kSize)...);
    }(std::make_integer_sequence<int, kSize>{});
}

/// The even or the odd lanes of one vector, then those of the other.
template <int Odd, class Vector>
HB_INLINE Vector unzip(Vector a, Vector b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return __builtin_shufflevector(a, b, (2 * Lane + Odd)...);
    }(std::make_integer_sequence<int, kLanesOf<Vector>>{});
}

/// To nearest, ties to even, for CPUs that have no instruction for it.
template <class Simd>
HB_INLINE Simd::Ints round_to_bf16(typename Simd::Floats first, typename Simd::Floats second) {
    const auto round = [](auto values) {
        const auto bits = bits_as<typename Simd::Ints>(values);
        return bits_as<typename Simd::Halves>(bits + 0x7FFF + ((bits >> 16) & 1));
    };
    return bits_as<typename Simd::Ints>(unzip<1>(round(first), round(second)));
}

/// Adding this to a small float rounds it to an integer, which lands in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// Accurate to about two units in the last place. Below -64 it is zero, which keeps slow subnormal
/// numbers out of the products that follow.
template <class Simd>
HB_INLINE Simd::Floats exponential(typename Simd::Floats x) {
    using Floats = Simd::Floats;
    using Ints = Simd::Ints;
    const auto constant = [](float value) { return splat<Floats>(value); };

    // x = n ln 2 + r, with ln 2 in two parts so that the first product is exact.
    const Floats bounded = smaller(constant(88), larger(constant(-64), x));
    const Floats rounded = Simd::fma(bounded, constant(0x1.715476p0F), constant(kRounder));
    const Floats n = rounded - kRounder;
    const Floats r =
        Simd::fma(n, constant(-0x1.7f7d1cp-20F), Simd::fma(n, constant(-0x1.62e4p-1F), bounded));

    constexpr float kTaylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    Floats series = constant(1.0F / 5040);
    HB_UNROLL
    for (const float coefficient : kTaylor) {
        series = Simd::fma(series, r, constant(coefficient));
    }
    const auto power = bits_as<Floats>((bits_as<Ints>(rounded) + 127) << 23);
    return x < -64 ? Floats{} : series * power;
}

template <int Value>
struct Count {
    static constexpr int kValue = Value;
};

/// Calls `body` with `count`, from 1 to `Most`, as a compile-time constant.
template <int Most, class Body>
HB_INLINE void with_constant(int count, const Body& body) {
    if (count == Most) {
        body(Count<Most>{});
    } else if constexpr (Most > 1) {
        with_constant<Most - 1>(count, body);
    }
}

template <int Bytes>
HB_INLINE void prefetch(const std::byte* first) {
    HB_UNROLL
    for (int line = 0; line < Bytes; line += 64) {
        __builtin_prefetch(first + line);
    }
}

/// For sums that build up in memory: rows far apart would compete for the same few cache sets.
template <class Simd, class Multiply>
HB_INLINE void through_buffer(int rows, float* out, std::ptrdiff_t stride,
                              const Multiply& multiply) {
    constexpr int kWidth = 2 * Simd::kLanes;
    alignas(64) float buffer[kMaxTileRows * kWidth];
    multiply(buffer, kWidth);
    for (int row = 0; row < rows; ++row) {
        __builtin_memcpy(out + row * stride, buffer + row * kWidth, sizeof(float) * kWidth);
    }
}

template <int BlockBytes>
void copy_blocks(const std::byte* from, std::size_t from_stride, std::size_t bytes, std::byte* to,
                 std::size_t to_stride) {
    for (; bytes > 0; bytes -= BlockBytes, from += from_stride, to += to_stride) {
        __builtin_memcpy(to, from, BlockBytes);
    }
}

}  // namespace
}  // namespace halfbyte
