#pragma once

// The text of a report's cells. A figure that a file lacks is read as 0, and shown as a dash.

#include <fmt/core.h>

#include <initializer_list>
#include <string>

#include "toolkit/common/text_table.h"

namespace halfbyte::report {

/// Leaves out the empty parts.
inline std::string joined(std::initializer_list<std::string> parts) {
    std::string text;
    for (const std::string& part : parts) {
        text += (text.empty() || part.empty() ? "" : " · ") + part;
    }
    return text;
}

inline std::string figure_or_dash(double value) {
    return value > 0 ? format_figure(value) : "-";
}

inline std::string ratio_or_dash(double ours, double theirs) {
    return ours > 0 && theirs > 0 ? fmt::format("{:.2f}", ours / theirs) : "-";
}

}  // namespace halfbyte::report
