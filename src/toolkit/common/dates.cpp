#include "toolkit/common/dates.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

using Formats = std::vector<std::string>;

// What the formats cannot say.
const std::map<std::string, std::string> kRespellings = {
    {", ", " "},    {",", "."},     {"\u00a0", " "}, {"\u202f", " "},
    {"a.m.", "AM"}, {"p.m.", "PM"}, {"UTC", ""},     {"GMT", ""},
};

/// Each of `starts`, followed by each of `ends`.
Formats followed_by(const Formats& starts, const Formats& ends) {
    Formats formats;
    for (const std::string& start : starts) {
        for (const std::string& end : ends) {
            formats.push_back(start + end);
        }
    }
    return formats;
}

/// As absl::ParseTime takes them: a space stands for any white space, or for none. No country puts
/// the month first between dots.
Formats timestamp_formats(bool month_first) {
    const Formats before_year = {month_first ? "%m/%d/" : "%d/%m/",
                                 month_first ? "%m-%d-" : "%d-%m-",
                                 "%d. %m. ",
                                 "%d %b ",
                                 "%d-%b-",
                                 "%d/%b/",
                                 "%d. %b ",
                                 "%b %d ",
                                 "%b. %d ",
                                 "%b-%d-"};
    const Formats after_year = {"-%m-%d", "/%m/%d", ". %m. %d",   ". %m. %d.",   "%m%d",
                                "-%b-%d", " %b %d", "年%m月%d日", "년 %m월 %d일"};
    Formats dates = followed_by({"%E4Y"}, after_year);
    std::ranges::move(followed_by(before_year, {"%E4Y", "%y"}), std::back_inserter(dates));

    const Formats times = {"%H:%M:%E*S", "%H:%M", "%I:%M:%E*S %p", "%I:%M %p"};
    const Formats days = followed_by({"", "%a "}, followed_by(dates, {" ", "%ET", " at "}));
    return followed_by(days, followed_by(times, {"", " %Ez"}));
}

/// Up to the first cell that is no date in this order of day and month.
std::vector<absl::Time> parse_times(const Column& column, bool month_first) {
    Formats formats = timestamp_formats(month_first);
    std::vector<absl::Time> times;
    for (const Cell& cell : column.cells) {
        const std::string text = absl::StrReplaceAll(std::string(cell.text), kRespellings);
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
    const std::vector<absl::Time> day_first = parse_times(column, /*month_first=*/false);
    const std::vector<absl::Time> month_first = parse_times(column, /*month_first=*/true);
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
