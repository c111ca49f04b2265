#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

namespace halfbyte {

/// Interpolated, as numpy's is. `share` is from 0 to 1, and there must be a value.
inline double percentile(std::span<const double> sorted, double share) {
    const double place = share * static_cast<double>(sorted.size() - 1);
    const auto below = static_cast<std::size_t>(place);
    const std::size_t above = std::min(below + 1, sorted.size() - 1);
    return std::lerp(sorted[below], sorted[above], place - static_cast<double>(below));
}

/// Of at least one value.
inline double median(std::vector<double> values) {
    std::ranges::sort(values);
    return percentile(values, 0.5);
}

/// The same for a field or a function of each item.
template <class Item, class Field>
double median(const std::vector<Item>& items, const Field& field) {
    std::vector<double> values(items.size());
    std::ranges::transform(items, values.begin(), field);
    return median(std::move(values));
}

}  // namespace halfbyte
