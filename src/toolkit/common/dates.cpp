#include "toolkit/common/column.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

/// "Thursday, November 16th, 2023 at " is "nov/16/2023". Only numbers and a month's name count.
std::string plain_date(std::string_view date) {
    std::string parts;
    for (std::size_t i = 0; i < date.size(); ++i) {
        const std::string_view word = date.substr(i, 3);
        if ((i == 0 || !absl::ascii_isalpha(date[i - 1])) &&
            is_among(word, {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct",
                            "nov", "dec"})) {
            parts += fmt::format(" {}", word);
        }
        parts += is_ascii_digit(date[i]) ? date[i] : ' ';
    }
    return absl::StrJoin(absl::StrSplit(parts, ' ', absl::SkipEmpty()), "/");
}

/// "11/16/2023, 6:17:03,98 PM UTC" is "11/16/2023 18:17:03.98".
std::string plain_timestamp(std::string_view cell) {
    const std::string text = ascii_lower_case(cell);
    const std::size_t colon = text.find(':');
    const std::size_t start = text.find_last_not_of("0123456789", colon - 1) + 1;
    if (colon == std::string::npos || start >= colon || colon - start > 2) {
        return "";
    }
    std::string date = text.substr(0, start);
    std::string rest = absl::StrReplaceAll(
        text.substr(colon), {{",", "."}, {"\u00a0", ""}, {"\u202f", ""}, {"utc", ""}, {"gmt", ""}});

    // East Asia names the half of the day before the time.
    int hour = std::stoi(text.substr(start));
    if (absl::StrReplaceAll({{"pm", ""}, {"p.m.", ""}}, &rest) > 0 ||
        absl::StrReplaceAll({{"下午", " "}, {"午後", " "}, {"오후", " "}}, &date) > 0) {
        hour = hour % 12 + 12;
    } else if (absl::StrReplaceAll({{"am", ""}, {"a.m.", ""}}, &rest) > 0 ||
               absl::StrReplaceAll({{"上午", " "}, {"午前", " "}, {"오전", " "}}, &date) > 0) {
        hour %= 12;
    }

    // Abseil wants two digits for the hours of GMT+1 and GMT+5:30.
    if (const std::size_t sign = rest.find_first_of("+-");
        sign != std::string::npos && std::min(rest.find(':', sign), rest.size()) == sign + 2) {
        rest.insert(sign + 1, 1, '0');
    }
    return fmt::format("{} {}{}", plain_date(date), hour, rest);
}

/// Up to the first cell that is no date in this order of day and month.
std::vector<absl::Time> parse_times(const Column& column, bool month_first) {
    const std::string numbers = month_first ? "%m/%d" : "%d/%m";
    std::vector<std::string> formats;
    for (const std::string& date : std::vector<std::string>{
             "%E4Y/%m/%d", "%E4Y/%b/%d", "%E4Y%m%d", numbers + "/%E4Y", numbers + "/%y",
             "%d/%b/%E4Y", "%d/%b/%y", "%b/%d/%E4Y", "%b/%d/%y"}) {
        for (const char* time : {" %H:%M:%E*S", " %H:%M", " %H:%M:%E*S %Ez", " %H:%M %Ez"}) {
            formats.push_back(date + time);
        }
    }

    std::vector<absl::Time> times;
    for (const Cell& cell : column.cells) {
        const std::string text = plain_timestamp(cell.text);
        absl::Time time;
        const auto fitting = std::ranges::find_if(formats, [&](const std::string& format) {
            return absl::ParseTime(format, text, &time, nullptr);
        });
        if (fitting == formats.end()) {
            break;
        }
        std::iter_swap(formats.begin(), fitting);  // the next cell is most likely spelled alike
        times.push_back(time);
    }
    return times;
}

std::vector<double> seconds_from_first(const std::vector<absl::Time>& times) {
    std::vector<double> seconds;
    seconds.reserve(times.size());
    for (const absl::Time time : times) {
        seconds.push_back(absl::ToDoubleSeconds(time - times.front()));
    }
    return seconds;
}

std::string_view fault_of_date(std::string_view text) {
    const std::size_t colon = text.find(':');
    if (colon == std::string_view::npos) {
        return "lacks the time of day";
    }
    return std::ranges::all_of(text.substr(0, colon), is_ascii_digit)
               ? "lacks its date, as when a spreadsheet has cut it"
               : "is not a date, or is not one like the others";
}

[[noreturn]] void refuse_date(const Cell& cell, std::string_view fault) {
    fail("line {} has the timestamp '{}', which {}; format the column as yyyy-mm-dd hh:mm:ss.000",
         cell.line, cell.text, fault);
}

}  // namespace

bool looks_like_date(std::string_view text) {
    const auto is_date_mark = [](char letter) { return letter == '-' || letter == '/'; };
    return text.find(':') != std::string_view::npos ||
           std::ranges::count_if(text, is_date_mark) >= 2;
}

std::vector<double> read_dates(const Column& column) {
    // No country puts the month first between dots.
    const std::string_view first = column.cells.front().text;
    const bool dotted = first.find('.') < first.find(':');

    const std::vector<absl::Time> day_first = parse_times(column, /*month_first=*/false);
    const std::vector<absl::Time> month_first = parse_times(column, /*month_first=*/!dotted);
    const std::vector<absl::Time>& times =
        day_first.size() >= month_first.size() ? day_first : month_first;
    if (times.size() < column.cells.size()) {
        const Cell& cell = column.cells[times.size()];
        refuse_date(cell, fault_of_date(cell.text));
    }

    // Only differences matter, so within one day either order will do.
    std::vector<double> seconds = seconds_from_first(times);
    if (day_first.size() == month_first.size()) {
        const std::vector<double> others = seconds_from_first(month_first);
        if (const auto at = std::ranges::mismatch(seconds, others).in1; at != seconds.end()) {
            refuse_date(column.cells[at - seconds.begin()], "may have its day or its month first");
        }
    }

    const auto has_seconds = [](absl::Time time) { return absl::ToUnixMillis(time) % 60'000 != 0; };
    if (std::ranges::none_of(times, has_seconds)) {
        log_warning("The timestamps have no seconds, so each minute's requests come at once");
    }
    return seconds;
}

}  // namespace halfbyte
