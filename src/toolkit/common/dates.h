#pragma once

#include <string_view>
#include <vector>

#include "toolkit/common/column.h"

namespace halfbyte {

bool looks_like_date(std::string_view text);

/// Dates with a time of day, as seconds from the first of them. Refuses those whose order of day
/// and month matters and does not show.
std::vector<double> read_dates(const Column& column);

}  // namespace halfbyte
