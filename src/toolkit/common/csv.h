#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

struct CsvRow {
    int line = 0;                    // where it starts, counted from 1
    std::vector<std::string> cells;  // trimmed, up to the last that is not empty
    std::size_t width = 0;           // with the empty cells at its end
    bool bad_quote = false;          // then the cells stop before the one that has it

    /// Throws for a bad quote. That is left to the caller, since a title may hold anything.
    void check_quotes() const;
};

/// The rows that are not blank, of a text with "\n" line ends.
std::vector<CsvRow> read_csv(std::string_view text, char separator);

}  // namespace halfbyte
