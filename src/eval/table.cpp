#include "eval/table.h"

#include <fmt/core.h>

#include <algorithm>

namespace halfbyte::eval {

std::string format_table(const Table& table) {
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

std::string format_estimate(const Estimate& estimate) {
    return fmt::format("{:.3f} ({:.3f} to {:.3f})", estimate.value, estimate.low, estimate.high);
}

std::string format_difference(const Estimate& estimate) {
    return fmt::format("{:+.3f} ({:+.3f} to {:+.3f})", estimate.value, estimate.low, estimate.high);
}

}  // namespace halfbyte::eval
