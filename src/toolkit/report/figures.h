#pragma once

// Cells for figures that a file may lack, which are then read as 0.

#include <fmt/core.h>

#include <string>

#include "toolkit/common/text_table.h"

namespace halfbyte::report {

inline std::string figure_or_dash(double value) {
    return value > 0 ? format_figure(value) : "-";
}

inline std::string ratio_or_dash(double ours, double theirs) {
    return ours > 0 && theirs > 0 ? fmt::format("{:.2f}", ours / theirs) : "-";
}

}  // namespace halfbyte::report
