#pragma once

// Numbers as spreadsheets spell them: with a decimal point or comma, perhaps in thousands.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "toolkit/common/column.h"

namespace halfbyte {

struct CellNumber {
    double value = 0;
    std::string plain;  // every digit, as C spells it: "1.200,50" is "1200.50"
};

/// Nothing if the cell is no number with this decimal mark, which is '.' or ','.
std::optional<CellNumber> parse_cell_number(std::string_view cell, char decimal_mark);

/// Refuses what stays ambiguous. If the numbers are known to be `whole`, 4.808 can only mean 4808.
std::vector<double> read_numbers(const Column& column, bool whole);

}  // namespace halfbyte
