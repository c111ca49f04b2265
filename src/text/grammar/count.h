#pragma once

#include <algorithm>
#include <compare>
#include <limits>

namespace halfbyte::grammar {

/// How many characters, items or properties there may be.
struct Count {
    static constexpr int kUnlimited = std::numeric_limits<int>::max();

    int least = 0;
    int most = kUnlimited;

    bool is_limited() const { return most != kUnlimited; }
    bool is_free() const { return least == 0 && !is_limited(); }

    Count operator&(const Count& other) const {
        return {std::max(least, other.least), std::min(most, other.most)};
    }
    auto operator<=>(const Count&) const = default;
};

}  // namespace halfbyte::grammar
