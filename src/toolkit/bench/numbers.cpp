#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/strings.h"
#include "toolkit/bench/columns.h"

namespace halfbyte::bench {
namespace {

using Numbers = std::vector<double>;

/// Spaces, also those that do not break, and apostrophes can only be between thousands.
std::string without_spacing(std::string_view text) {
    std::string plain(text.substr(text.starts_with('+') ? 1 : 0));
    for (const std::string_view mark : {" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019"}) {
        for (auto at = plain.find(mark); at != std::string::npos; at = plain.find(mark, at)) {
            plain.erase(at, mark.size());
        }
    }
    return plain;
}

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
    std::string text = without_spacing(cell);
    const char group_mark = decimal_mark == '.' ? ',' : '.';

    if (text.find(group_mark) != std::string::npos) {
        const std::size_t end = text.find(decimal_mark);
        const std::vector<std::string> groups = split_list(text.substr(0, end), group_mark);
        const bool in_threes = std::all_of(groups.begin() + 1, groups.end(),
                                           [](const auto& group) { return group.size() == 3; });
        if (!in_threes || groups.front().size() > 3 || text.starts_with('0') ||
            text.rfind(group_mark) > end) {
            return std::nullopt;
        }
        std::erase(text, group_mark);
    }
    std::ranges::replace(text, decimal_mark, '.');

    double number = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error != std::errc{} || stop != end || !std::isfinite(number)) {
        return std::nullopt;
    }
    return number;
}

/// Up to the first cell that cannot be read so.
Numbers parse_numbers(const Column& column, char decimal_mark) {
    Numbers numbers;
    for (const Cell& cell : column.cells) {
        const std::optional<double> number = parse_number(cell.text, decimal_mark);
        if (!number) {
            break;
        }
        numbers.push_back(*number);
    }
    return numbers;
}

bool all_whole(const Numbers& numbers) {
    return std::ranges::all_of(numbers, [](double number) { return number == std::floor(number); });
}

}  // namespace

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

}  // namespace halfbyte::bench
