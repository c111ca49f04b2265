#pragma once

// Numbers and dates as spreadsheets spell them. A column is read whole, since one cell often shows
// how the others are meant. What stays ambiguous is refused. Errors name the line.

#include <string>
#include <string_view>
#include <vector>

namespace halfbyte::bench {

struct Cell {
    int line = 0;
    std::string_view text;
};

struct Column {
    std::string name;
    std::vector<Cell> cells;  // at least one
};

/// With a decimal point or comma, and perhaps with groups of thousands. If the numbers are known to
/// be `whole`, 4.808 can only mean 4808.
std::vector<double> read_numbers(const Column& column, bool whole);

bool looks_like_date(std::string_view text);

/// Dates with a time of day, as seconds from the first of them.
std::vector<double> read_dates(const Column& column);

}  // namespace halfbyte::bench
