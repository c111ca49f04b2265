#include "toolkit/common/csv.h"

#include <csv.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

void add_cell(void* bytes, std::size_t size, void* target) {
    CsvRow& row = *static_cast<CsvRow*>(target);
    const std::string_view cell = trimmed({static_cast<const char*>(bytes), size});
    if (!cell.empty()) {
        row.cells.resize(row.width);
        row.cells.emplace_back(cell);
    }
    ++row.width;
}

/// Fills `row` from the start of `text`, and returns how many bytes it takes.
std::size_t parse_row(std::string_view text, char separator, CsvRow& row) {
    csv_parser parser;
    csv_init(&parser, 0);
    const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
    csv_set_delim(&parser, separator);

    for (std::size_t i = 0; i < text.size(); ++i) {
        // A quote in a bare cell, as in 12" pipe, is text. One astray in a quoted cell would
        // swallow the rows below.
        csv_set_opts(&parser, parser.quoted != 0 ? CSV_STRICT : 0);
        if (csv_parse(&parser, &text[i], 1, add_cell, nullptr, &row) != 1) {
            row.bad_quote = true;
            return std::min(text.find('\n', i), text.size());
        }
        if (text[i] == '\n' && parser.quoted == 0) {
            return i + 1;
        }
    }
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    row.bad_quote = csv_fini(&parser, add_cell, nullptr, &row) != 0;
    return text.size();
}

}  // namespace

void CsvRow::check_quotes() const {
    if (bad_quote) {
        fail(
            "a quote in the row at line {} is never closed, or text follows it; quote the whole "
            "cell, and double each quote within it",
            line);
    }
}

std::vector<CsvRow> read_csv(std::string_view text, char separator) {
    std::vector<CsvRow> rows;
    int line = 1;
    while (!text.empty()) {
        CsvRow row = {.line = line};
        const std::size_t size = parse_row(text, separator, row);
        if (!row.cells.empty() || row.bad_quote) {
            rows.push_back(std::move(row));
        }
        line += std::ranges::count(text.substr(0, size), '\n');
        text.remove_prefix(size);
    }
    return rows;
}

}  // namespace halfbyte
