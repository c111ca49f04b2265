#pragma once

// The text of a report's cells. A figure that a file lacks is read as 0, and shown as a dash.

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <initializer_list>
#include <string>

#include "base/json_fields.h"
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

inline std::string text_at(const Json& json, const char* name) {
    return field<std::string>(json, name);
}

/// "timed out" for "timed_out"
inline std::string words_at(const Json& json, const char* name) {
    return absl::StrReplaceAll(text_at(json, name), {{"_", " "}});
}

inline std::string figure_at(const Json& json, const char* name, double unit = 1) {
    return figure_or_dash(field_or<double>(json, name) / unit);
}

inline std::string ratio_at(const Json& json, const char* numerator, const char* denominator) {
    const auto above = field_or<double>(json, numerator);
    const auto below = field_or<double>(json, denominator);
    return above > 0 && below > 0 ? fmt::format("{:.2f}", above / below) : "-";
}

}  // namespace halfbyte::report
