#pragma once

// Charts for the page, whose style sheet gives them their colours.

#include <string>

#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Safe between tags and inside a quoted attribute.
std::string html_text(std::string text);

/// The style sheet's class for a system's colour.
std::string color_class(int color);

// Each is an SVG drawing with its caption.
std::string to_figure(const Plot& plot);
std::string to_figure(const Intervals& intervals);

}  // namespace halfbyte::report
