#include "base/csv.h"

#include <algorithm>

#include "base/strings.h"

namespace halfbyte {

std::optional<CsvRow> CsvReader::next() {
    if (rest_.empty()) {
        return std::nullopt;
    }
    CsvRow row = {.line = line_};
    bool more = true;
    while (more) {
        row.cells.push_back(take_cell(row));
        more = rest_.starts_with(separator_);
        rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    ++line_;
    return row;
}

std::string CsvReader::take_cell(CsvRow& row) {
    while (rest_.starts_with(' ')) {
        rest_.remove_prefix(1);
    }
    std::string cell = rest_.starts_with('"') ? take_quoted(row) : "";

    const std::string ends = {separator_, '\n'};
    const std::size_t size = std::min(rest_.find_first_of(ends), rest_.size());
    cell += rest_.substr(0, size);
    rest_.remove_prefix(size);
    return std::string(trimmed(cell));
}

std::string CsvReader::take_quoted(CsvRow& row) {
    std::string cell;
    rest_.remove_prefix(1);
    while (!rest_.empty()) {
        const char letter = rest_.front();
        rest_.remove_prefix(1);
        if (letter == '"') {
            if (!rest_.starts_with('"')) {
                return cell;
            }
            rest_.remove_prefix(1);
        }
        line_ += letter == '\n' ? 1 : 0;
        cell += letter;
    }
    row.quote_left_open = true;
    return cell;
}

}  // namespace halfbyte
