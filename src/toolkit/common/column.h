#pragma once

// Numbers and dates as spreadsheets spell them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

struct Cell {
    int line = 0;
    std::string_view text;
};

/// It is read as a whole, since one cell often shows how the others are meant.
struct Column {
    std::string name;
    std::vector<Cell> cells;  // at least one
};

// Numbers have a decimal point or comma, and perhaps marks between thousands.

struct CellNumber {
    double value = 0;
    std::string plain;  // every digit, as C spells it: "1.200,50" is "1200.50"
};

/// Nothing if the cell is no number with this decimal mark, which is '.' or ','.
std::optional<CellNumber> parse_cell_number(std::string_view cell, char decimal_mark);

/// Refuses what stays ambiguous. If the numbers are known to be `whole`, 4.808 can only mean 4808.
std::vector<double> read_numbers(const Column& column, bool whole);

bool looks_like_date(std::string_view text);

/// Dates with a time of day, as seconds from the first of them. Refuses those whose order of day
/// and month matters and does not show.
std::vector<double> read_dates(const Column& column);

}  // namespace halfbyte
