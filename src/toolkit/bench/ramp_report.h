#pragma once

// A result in words and cells, for the terminal and the report alike.

#include <optional>
#include <string>
#include <vector>

#include "toolkit/bench/result.h"
#include "toolkit/common/text_table.h"

namespace halfbyte::bench {

/// "2.4", or "inf".
std::string rate_text(double rate);

/// The point that a price should rest on: the knee, or with no bound the highest throughput.
std::optional<std::size_t> operating_point(const Result& result);

/// The heading, and a row for each point.
TextTable ramp_table(const Result& result);

/// Where the knee is, or why there is none. Empty if there was no bound.
std::string describe_knee(const Result& result);

/// If the knee may be the limit of the runs' length, and not the server's.
std::optional<std::string> short_run_caveat(const Result& result);

/// Those of the whole run, and then those of all points, each with its rate.
std::vector<std::string> ramp_warnings(const Result& result);

}  // namespace halfbyte::bench
