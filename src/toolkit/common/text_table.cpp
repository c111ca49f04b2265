#include "toolkit/common/text_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace halfbyte {

std::string format_table(const TextTable& table) {
    std::vector<std::size_t> widths(table.front().size());
    for (const auto& row : table) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], row[column].size());
        }
    }
    std::string text;
    for (const auto& row : table) {
        for (std::size_t column = 0; column + 1 < row.size(); ++column) {
            text += fmt::format("{:<{}}  ", row[column], widths[column]);
        }
        text += row.back() + "\n";
    }
    return text;
}

std::string format_figure(double value) {
    if (value == 0 || !std::isfinite(value)) {
        return fmt::format("{}", value);
    }
    const int magnitude = static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005)));
    return fmt::format("{:.{}f}", value, std::clamp(2 - magnitude, 0, 12));
}

}  // namespace halfbyte
