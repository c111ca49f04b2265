#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

struct CsvRow {
    int line = 0;
    std::vector<std::string> cells;  // trimmed
    bool quote_left_open = false;
};

/// Splits text with "\n" line ends into rows. A quote is special only at the start of a cell.
class CsvReader {
public:
    CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

    std::optional<CsvRow> next();

private:
    std::string take_cell(CsvRow& row);
    std::string take_quoted(CsvRow& row);

    std::string_view rest_;
    char separator_;
    int line_ = 1;
};

}  // namespace halfbyte
