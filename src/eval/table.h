#pragma once

#include <string>
#include <vector>

#include "eval/estimate.h"

namespace halfbyte::eval {

/// Rows of cells, the heading first.
using Table = std::vector<std::vector<std::string>>;

std::string format_table(const Table& table);

/// "0.965 (0.930 to 0.983)"
std::string format_estimate(const Estimate& estimate);

/// The same, with signs.
std::string format_difference(const Estimate& estimate);

}  // namespace halfbyte::eval
