#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace halfbyte {

/// Interpolated, as numpy's is. `share` is from 0 to 1, and there must be a value.
inline double percentile(std::span<const double> sorted, double share) {
    const double place = share * static_cast<double>(sorted.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    const std::size_t above = std::min(below + 1, sorted.size() - 1);
    return std::lerp(sorted[below], sorted[above], place - static_cast<double>(below));
}

}  // namespace halfbyte
