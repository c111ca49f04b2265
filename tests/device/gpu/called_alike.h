#pragma once

// For comparing our declarations of the vendors' calls with their headers.

#include <gtest/gtest.h>

#include <type_traits>

namespace halfbyte::gpu {

/// Passed in the same way, and so is what they point to, unless that is opaque to us.
template <class Ours, class Theirs>
constexpr bool is_passed_alike() {
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Target = std::remove_pointer_t<Ours>;
        if constexpr (std::is_void_v<Target>) {
            return true;
        } else {
            return is_passed_alike<Target, std::remove_pointer_t<Theirs>>();
        }
    } else {
        return sizeof(Ours) == sizeof(Theirs) && std::is_class_v<Ours> == std::is_class_v<Theirs> &&
               std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
    }
}

template <class Ours, class Theirs>
constexpr bool kCalledAlike = false;

template <class Result, class... Ours, class TheirResult, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kCalledAlike<Result(Ours...), TheirResult(Theirs...)> =
    is_passed_alike<Result, TheirResult>() && (is_passed_alike<Ours, Theirs>() && ...);

static_assert(!kCalledAlike<int(int*), int(long*)> && !kCalledAlike<int(int), int(int, int)>);

#define HALFBYTE_EXPECT(field, Type, symbol) \
    EXPECT_TRUE((kCalledAlike<Type, decltype(symbol)>)) << #symbol;

}  // namespace halfbyte::gpu
