#pragma once

// Charts for the page, whose style sheet gives them their colours.

#include <string>
#include <string_view>

#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Safe between tags and inside a quoted attribute.
std::string html_text(std::string_view text);

/// The style sheet's class for a system's colour.
std::string color_class(int color);

std::string to_svg(const Plot& plot);
std::string to_svg(const Intervals& intervals);

}  // namespace halfbyte::report
