#pragma once

#include <string>
#include <vector>

namespace halfbyte {

/// Rows of cells, the heading first.
using TextTable = std::vector<std::vector<std::string>>;

/// In columns, for a terminal.
std::string format_table(const TextTable& table);

/// At least three digits, and never an exponent: "0.0123", "4.56", "2626".
std::string format_figure(double value);

}  // namespace halfbyte
