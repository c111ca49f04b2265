#pragma once

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <string>

namespace halfbyte {

/// In decimal units, as the hub gives sizes: "269.1 MB".
inline std::string format_bytes(std::uint64_t bytes) {
    if (bytes < 1000) {
        return fmt::format("{} B", bytes);
    }
    constexpr std::array kUnits{"kB", "MB", "GB", "TB", "PB"};
    double value = static_cast<double>(bytes) / 1000;
    std::size_t unit = 0;
    for (; value >= 999.95 && unit + 1 < kUnits.size(); ++unit) {
        value /= 1000;
    }
    return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace halfbyte
