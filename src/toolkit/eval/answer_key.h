#pragma once

// The right answers in a user's file of questions, which a spreadsheet may have saved.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "toolkit/common/records.h"

namespace halfbyte::eval {

/// The records of the file at `path`, less the rows that sum up the others. The first field is the
/// question, and the second its answer.
std::vector<Record> without_summaries(std::vector<Record> records, const std::string& path);

struct NumberCell {
    int line = 0;
    std::string_view text;
    bool in_spreadsheet = false;  // or else its form has a decimal point, as JSON and GSM8K do
};

/// Each as digits, perhaps with a minus and a decimal point: "1.200,50" is "1200.50". The cells are
/// read together, since one often shows how another is meant. What stays ambiguous is refused.
std::vector<std::string> read_number_cells(const std::vector<NumberCell>& cells);

/// One spelling for each value: "28.0" is "28", and ".50" is "0.5". Nothing if it is no number.
std::optional<std::string> shortest_number(std::string_view number);

}  // namespace halfbyte::eval
