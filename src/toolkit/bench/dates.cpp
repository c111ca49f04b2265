#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "toolkit/bench/columns.h"

namespace halfbyte::bench {
namespace {

constexpr double kSecondsADay = 86'400;
constexpr std::array kMonths = {"jan", "feb", "mar", "apr", "may", "jun",
                                "jul", "aug", "sep", "oct", "nov", "dec"};

/// A cell, split up but not yet read as a day, a month and a year.
struct Moment {
    std::vector<int> date;  // three numbers, or two beside a month's name
    int named_month = 0;
    bool dotted = false;  // as in 16.11.2023, which no country reads month first
    bool has_seconds = false;
    double seconds = 0;  // since midnight, in UTC if the cell has an offset
};

/// Takes a lower-case text apart from the left.
class DateScanner {
public:
    explicit DateScanner(std::string_view text) : rest_(text) {}

    bool at_end() const { return rest_.empty(); }

    bool take(std::string_view word) {
        const bool there = rest_.starts_with(word);
        rest_.remove_prefix(there ? word.size() : 0);
        return there;
    }

    std::string_view take_digits() { return take_while(is_ascii_digit); }

    std::string_view take_letters() {
        return take_while([](char letter) { return letter >= 'a' && letter <= 'z'; });
    }

    /// Spaces, also those beyond ASCII, and any of `more`.
    void skip_spaces(std::string_view more = "") {
        take_while([&](char letter) {
            return letter == ' ' || letter < 0 || more.find(letter) != std::string_view::npos;
        });
    }

private:
    template <class Test>
    std::string_view take_while(const Test& test) {
        const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, test));
        rest_.remove_prefix(taken.size());
        return taken;
    }

    std::string_view rest_;
};

/// -1 unless there are one to four digits.
int small_number(std::string_view digits) {
    return digits.empty() || digits.size() > 4 ? -1 : std::stoi(std::string(digits));
}

bool scan_date(std::string_view text, Moment& moment) {
    DateScanner scanner(text);
    for (scanner.skip_spaces(); !scanner.at_end(); scanner.skip_spaces(",-./")) {
        const std::string_view digits = scanner.take_digits();
        const std::string_view word = scanner.take_letters();
        if (digits.empty() && word.empty()) {
            return false;
        }
        if (digits.size() == 8) {
            moment.date = {small_number(digits.substr(0, 4)), small_number(digits.substr(4, 2)),
                           small_number(digits.substr(6))};
        } else if (!digits.empty()) {
            moment.date.push_back(small_number(digits));
        }
        // Any other word is a weekday, the "th" of 16th, or the T before the time.
        const auto month = std::ranges::find(kMonths, word.substr(0, 3));
        if (month != kMonths.end()) {
            moment.named_month = static_cast<int>(month - kMonths.begin()) + 1;
        }
    }
    moment.dotted = text.find('.') != std::string_view::npos;
    return moment.date.size() == (moment.named_month > 0 ? 2U : 3U);
}

/// In seconds east of UTC.
double scan_offset(DateScanner& scanner) {
    for (const std::string_view name : {"z", "utc", "gmt"}) {
        scanner.take(name);
    }
    const int sign = scanner.take("+") ? 1 : -static_cast<int>(scanner.take("-"));
    if (sign == 0) {
        return 0;
    }
    std::string digits(scanner.take_digits());
    scanner.take(":");
    digits += scanner.take_digits();
    const int number = small_number(digits);
    return sign * 60.0 * (digits.size() > 2 ? number / 100 * 60 + number % 100 : number * 60);
}

bool scan_time(std::string_view text, Moment& moment) {
    DateScanner scanner(text);
    int hour = small_number(scanner.take_digits());
    scanner.take(":");
    const int minute = small_number(scanner.take_digits());
    moment.has_seconds = scanner.take(":");
    double second = moment.has_seconds ? small_number(scanner.take_digits()) : 0;
    if (moment.has_seconds && (scanner.take(".") || scanner.take(","))) {
        second += std::stod("0." + std::string(scanner.take_digits()));
    }

    scanner.skip_spaces();
    if (scanner.take("pm") || scanner.take("p.m.")) {
        hour = hour % 12 + 12;
    } else if (scanner.take("am") || scanner.take("a.m.")) {
        hour %= 12;
    }
    scanner.skip_spaces();
    moment.seconds = hour * 3600.0 + minute * 60.0 + second - scan_offset(scanner);
    return scanner.at_end() && hour >= 0 && hour < 24 && minute >= 0 && minute < 60 &&
           second >= 0 && second < 61;
}

Moment scan_moment(const Cell& cell) {
    const std::string text = ascii_lower_case(cell.text);
    const std::size_t colon = text.find(':');
    if (colon == std::string::npos || colon == 0) {
        fail("line {} has the timestamp '{}', which lacks the time of day", cell.line, cell.text);
    }
    const std::size_t time = text.find_last_not_of("0123456789", colon - 1) + 1;
    if (time == 0) {
        fail(
            "line {} has the timestamp '{}', which lacks its date, as when a spreadsheet has cut "
            "it; format the column as yyyy-mm-dd hh:mm:ss.000",
            cell.line, cell.text);
    }
    Moment moment;
    if (!scan_date(std::string_view(text).substr(0, time), moment) ||
        !scan_time(std::string_view(text).substr(time), moment)) {
        fail("line {} has the timestamp '{}'; write it like 2023-11-16 18:17:03.98", cell.line,
             cell.text);
    }
    return moment;
}

std::optional<int> day_number(const Moment& moment, bool month_first) {
    const std::vector<int>& date = moment.date;
    const bool year_first = date.front() > 31;
    const int year = year_first ? date.front() : date.back();
    int day = year_first ? date.back() : date.front();
    int month = moment.named_month > 0 ? moment.named_month : date[1];
    if (month_first && !year_first && moment.named_month == 0 && !moment.dotted) {
        std::swap(day, month);
    }
    if (year < 0 || month < 1 || month > 12 || day < 1 || day > 31) {
        return std::nullopt;
    }
    const auto whole = std::chrono::year(year < 100 ? year + 2000 : year) / month / day;
    if (!whole.ok()) {
        return std::nullopt;
    }
    return static_cast<int>(std::chrono::sys_days(whole).time_since_epoch().count());
}

/// Up to the first that is no date in this order.
std::vector<double> seconds_from_first(const std::vector<Moment>& hessian, bool month_first) {
    std::vector<double> seconds;
    const std::optional<int> first_day = day_number(hessian.front(), month_first);
    for (const Moment& moment : hessian) {
        const std::optional<int> day = day_number(moment, month_first);
        if (!day) {
            break;
        }
        seconds.push_back((*day - *first_day) * kSecondsADay + moment.seconds -
                          hessian.front().seconds);
    }
    return seconds;
}

}  // namespace

bool looks_like_date(std::string_view text) {
    const auto is_date_mark = [](char letter) { return letter == '-' || letter == '/'; };
    return text.find(':') != std::string_view::npos ||
           std::ranges::count_if(text, is_date_mark) >= 2;
}

std::vector<double> read_dates(const Column& column) {
    std::vector<Moment> hessian;
    hessian.reserve(column.cells.size());
    for (const Cell& cell : column.cells) {
        hessian.push_back(scan_moment(cell));
    }
    const std::vector<double> day_first = seconds_from_first(hessian, false);
    const std::vector<double> month_first = seconds_from_first(hessian, true);
    const std::vector<double>& longer =
        day_first.size() >= month_first.size() ? day_first : month_first;

    if (longer.size() < hessian.size()) {
        const Cell& cell = column.cells[longer.size()];
        fail("line {} has the timestamp '{}', which is not a date like the others", cell.line,
             cell.text);
    }
    // Only differences matter, so within one day either order will do.
    if (day_first.size() == month_first.size() && day_first != month_first) {
        const Cell& cell =
            column.cells[std::ranges::mismatch(day_first, month_first).in1 - day_first.begin()];
        fail(
            "line {} has the timestamp '{}', which may have its day or its month first; write "
            "dates like 2023-11-16",
            cell.line, cell.text);
    }
    if (std::ranges::none_of(hessian, &Moment::has_seconds)) {
        log_warning("The timestamps have no seconds, so each minute's requests come at once");
    }
    return longer;
}

}  // namespace halfbyte::bench
