#include "toolkit/eval/answer_key.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "toolkit/common/column.h"

namespace halfbyte::eval {
namespace {

constexpr std::size_t kLongestLabel = 24;  // bytes
constexpr std::size_t kFewestSummed = 4;   // fewer add up by chance

bool all_digits(std::string_view text) {
    return std::ranges::all_of(text, is_ascii_digit);
}

/// An answer may come with a currency or a full stop.
std::optional<CellNumber> parse_key(std::string_view cell, char decimal_mark) {
    std::string text(
        trimmed(absl::StrReplaceAll(std::string(cell), {{"$", ""}, {"€", ""}, {"£", ""}})));
    if (text.ends_with('.')) {
        text.pop_back();
    }
    return parse_cell_number(text, decimal_mark);
}

/// Nothing for one with an exponent, from which a spreadsheet has dropped digits.
std::optional<std::string> read_number(std::string_view cell, char decimal_mark) {
    const std::optional<CellNumber> number = parse_key(cell, decimal_mark);
    const std::optional<std::string> shortest =
        number ? shortest_number(number->plain) : std::nullopt;
    return shortest && number->plain.find('.') != std::string::npos ? number->plain : shortest;
}

/// What spreadsheets and their users call such a row.
bool names_a_summary(std::string_view cell) {
    std::string label = ascii_lower_case(cell.substr(0, cell.find('(')));
    std::erase_if(label, [](char letter) { return is_among({&letter, 1}, {" ", ":", "*", "-"}); });
    return is_among(label, {"total",    "totals",         "grandtotal", "subtotal", "sum",
                            "average",  "mean",           "count",      "summe",    "gesamt",
                            "ergebnis", "gesamtergebnis", "somme",      "suma",     "totale",
                            "totaal",   "Итого",          "合计",       "总计",     "合計"});
}

/// In any language: a word or two that ask nothing, beside the sum of the answers above.
bool ends_with_a_sum(const std::vector<Record>& records) {
    const std::string& label = records.back().values[0];
    if (records.size() <= kFewestSummed || label.size() > kLongestLabel ||
        std::ranges::count(label, ' ') > 1 ||
        label.find_first_of("?0123456789") != std::string::npos) {
        return false;
    }
    return std::ranges::any_of(std::string_view(".,"), [&](char decimal_mark) {
        const auto value = [&](const Record& record) {
            const std::optional<CellNumber> number = parse_key(record.values[1], decimal_mark);
            return number ? number->value : NAN;
        };
        double sum = 0;
        for (std::size_t i = 0; i + 1 < records.size(); ++i) {
            sum += value(records[i]);
        }
        return sum != 0 && std::abs(sum - value(records.back())) < 1e-6;
    });
}

}  // namespace

std::vector<Record> without_summaries(std::vector<Record> records, const std::string& path) {
    const int sum_line = ends_with_a_sum(records) ? records.back().line : 0;

    std::vector<Record> questions;
    for (Record& record : records) {
        if (names_a_summary(record.values[0]) ||
            (&record == &records.back() && record.line == sum_line)) {
            log_info("{}: line {} sums up the others, so it is not asked", path, record.line);
        } else {
            questions.push_back(std::move(record));
        }
    }
    if (questions.empty()) {
        fail("{}: has no questions", path);
    }
    return questions;
}

std::vector<std::string> read_number_cells(const std::vector<NumberCell>& cells) {
    const auto some_cell_needs = [&](char mark, char other) {
        return std::ranges::any_of(cells, [&](const NumberCell& cell) {
            return read_number(cell.text, mark) && !read_number(cell.text, other);
        });
    };
    const bool points = some_cell_needs('.', ',');
    const bool commas = some_cell_needs(',', '.');

    std::vector<std::string> numbers;
    for (const NumberCell& cell : cells) {
        const std::optional<std::string> with_point = read_number(cell.text, '.');
        const std::optional<std::string> with_comma = read_number(cell.text, ',');
        if (!with_point && !with_comma) {
            fail("the answer at line {} must be a number, or end with #### and a number",
                 cell.line);
        }
        if (!with_point || !with_comma || with_point == with_comma) {
            numbers.push_back(with_point ? *with_point : *with_comma);
        } else if (points != commas || !(commas || cell.in_spreadsheet)) {
            numbers.push_back(commas ? *with_comma : *with_point);
        } else {
            fail(
                "the answer at line {} may hold thousands or decimals; save it without a mark "
                "between thousands, or with another count of decimals",
                cell.line);
        }
    }
    return numbers;
}

std::optional<std::string> shortest_number(std::string_view number) {
    const bool negative = number.starts_with('-');
    number.remove_prefix(negative ? 1 : 0);

    std::string_view whole = number.substr(0, number.find('.'));
    std::string_view decimals = number.substr(std::min(whole.size() + 1, number.size()));
    if (!all_digits(whole) || !all_digits(decimals) || (whole.empty() && decimals.empty())) {
        return std::nullopt;
    }
    whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
    decimals = decimals.substr(0, decimals.find_last_not_of('0') + 1);

    const bool zero = whole.empty() && decimals.empty();
    return fmt::format("{}{}{}{}", negative && !zero ? "-" : "", whole.empty() ? "0" : whole,
                       decimals.empty() ? "" : ".", decimals);
}

}  // namespace halfbyte::eval
