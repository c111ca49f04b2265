#include "toolkit/common/column.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cmath>
#include <locale>
#include <sstream>

#include "base/error.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

using Numbers = std::vector<double>;

/// Tells a stream how numbers are spelled. A system need not have any locale installed.
template <char decimal_mark, char group_mark>
class Punctuation : public std::numpunct<char> {
    char do_decimal_point() const override { return decimal_mark; }
    char do_thousands_sep() const override { return group_mark; }
    std::string do_grouping() const override { return "\3"; }
};

/// Up to the first cell that cannot be read so.
Numbers parse_numbers(const Column& column, char decimal_mark) {
    Numbers numbers;
    for (const Cell& cell : column.cells) {
        const std::optional<CellNumber> number = parse_cell_number(cell.text, decimal_mark);
        if (!number) {
            break;
        }
        numbers.push_back(number->value);
    }
    return numbers;
}

bool all_whole(const Numbers& numbers) {
    return std::ranges::all_of(numbers, [](double number) { return number == std::floor(number); });
}

}  // namespace

std::optional<CellNumber> parse_cell_number(std::string_view cell, char decimal_mark) {
    static const std::locale with_point(std::locale::classic(), new Punctuation<'.', ','>);
    static const std::locale with_comma(std::locale::classic(), new Punctuation<',', '.'>);
    const char group_mark = decimal_mark == '.' ? ',' : '.';

    // Thousands may also be set apart by an apostrophe or by any kind of space, but not both ways.
    std::string text(trimmed(absl::StrReplaceAll(std::string(cell), {{"'", " "},
                                                                     {"\u2019", " "},
                                                                     {"\u00a0", " "},
                                                                     {"\u202f", " "},
                                                                     {"\u2009", " "},
                                                                     {"\u2212", "-"}})));
    if (text.find(group_mark) == std::string::npos) {
        std::ranges::replace(text, ' ', group_mark);
    }

    CellNumber number;
    std::istringstream stream(text);
    stream.imbue(decimal_mark == '.' ? with_point : with_comma);
    if (!(stream >> number.value) || !stream.eof()) {
        return std::nullopt;
    }
    // 0,125 is never 125.
    if (std::erase(text, group_mark) > 0 && text[text.find_first_not_of("+-")] == '0') {
        return std::nullopt;
    }
    std::ranges::replace(text, decimal_mark, '.');
    number.plain = text.substr(text.starts_with('+') ? 1 : 0);
    return number;
}

std::vector<double> read_numbers(const Column& column, bool whole) {
    const Numbers with_point = parse_numbers(column, '.');
    const Numbers with_comma = parse_numbers(column, ',');
    const Numbers& longer = with_point.size() >= with_comma.size() ? with_point : with_comma;

    if (longer.size() < column.cells.size()) {
        const Cell& cell = column.cells[longer.size()];
        fail("line {} has '{}' for \"{}\", which is not a number like the others", cell.line,
             cell.text, column.name);
    }
    if (with_point.size() != with_comma.size() || with_point == with_comma) {
        return longer;
    }
    if (whole && all_whole(with_point) != all_whole(with_comma)) {
        return all_whole(with_point) ? with_point : with_comma;
    }
    const Cell& cell =
        column.cells[std::ranges::mismatch(with_point, with_comma).in1 - with_point.begin()];
    fail(
        "line {} has {} for \"{}\", which may hold thousands or decimals; save it without a mark "
        "between thousands, or with another count of decimals",
        cell.line, cell.text, column.name);
}

}  // namespace halfbyte
