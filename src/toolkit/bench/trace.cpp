#include "toolkit/bench/trace.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/user_files.h"
#include "toolkit/common/column.h"
#include "toolkit/common/records.h"

namespace halfbyte::bench {
namespace {

constexpr double kLongestTraced = 1 << 24;

// The order in which the fields are asked for.
enum Field { kTimestamp, kInputLength, kOutputLength, kContextTokens, kGeneratedTokens, kHashIds };

const std::vector<std::string> kFieldNames = {"timestamp",     "input_length",    "output_length",
                                              "ContextTokens", "GeneratedTokens", "hash_ids"};

Column column_of(const std::vector<Record>& records, Field field) {
    Column column = {.name = kFieldNames[field]};
    for (const Record& record : records) {
        if (record.values[field].empty()) {
            fail("line {} has no value for \"{}\"", record.line, column.name);
        }
        column.cells.push_back({record.line, record.values[field]});
    }
    return column;
}

bool has_field(const std::vector<Record>& records, Field field) {
    return std::ranges::any_of(records,
                               [&](const Record& record) { return !record.values[field].empty(); });
}

/// Both traces hold a few requests with no output. A server must be asked for at least one token.
std::vector<int> read_lengths(const Column& column) {
    std::vector<int> lengths;
    for (const double number : read_numbers(column, /*whole=*/true)) {
        if (number < 0 || number > kLongestTraced || number != std::floor(number)) {
            const Cell& cell = column.cells[lengths.size()];
            fail("line {} has {} for \"{}\", which is not a count of tokens", cell.line, cell.text,
                 column.name);
        }
        lengths.push_back(std::max(static_cast<int>(number), 1));
    }
    return lengths;
}

/// A Unix time of this century shows its unit by its size.
double unit_of_unix_time(double time) {
    for (const double unit : {1.0, 1e-3, 1e-6, 1e-9}) {
        if (time * unit >= 0.9e9 && time * unit < 4.2e9) {
            return unit;
        }
    }
    return 0;
}

std::vector<double> read_times(const Column& column, std::optional<double> unit, bool mooncake) {
    if (looks_like_date(column.cells.front().text)) {
        return read_dates(column);
    }
    std::vector<double> times = read_numbers(column, /*whole=*/false);
    const double seconds = unit.value_or(mooncake ? 1e-3 : unit_of_unix_time(times.front()));
    if (seconds == 0) {
        fail("line {} has the timestamp {}, whose unit is not known; give --trace-time-unit",
             column.cells.front().line, column.cells.front().text);
    }
    const double first = times.front();
    for (double& time : times) {
        time = (time - first) * seconds;
    }
    return times;
}

/// "[1, 2]" from JSON, or the same with any separator from a cell.
std::vector<std::uint64_t> read_blocks(const Record& record) {
    std::vector<std::uint64_t> blocks;
    for (auto word : absl::StrSplit(record.values[kHashIds], absl::ByAnyChar("[],;|\" \t\n"),
                                    absl::SkipEmpty())) {
        const bool negative = absl::ConsumePrefix(&word, "-");
        std::uint64_t id = 0;
        if (!absl::SimpleAtoi(absl::StripSuffix(word, ".0"), &id)) {
            fail("line {} has something else than whole numbers in \"hash_ids\"", record.line);
        }
        blocks.push_back(negative ? -id : id);
    }
    return blocks;
}

std::vector<TraceRow> trace_rows(const std::vector<Record>& records,
                                 std::optional<double> time_unit) {
    const bool mooncake = has_field(records, kInputLength);
    if (!mooncake && !has_field(records, kContextTokens)) {
        fail("has neither Mooncake's \"input_length\" nor Azure's \"ContextTokens\"");
    }
    const std::vector<double> times =
        read_times(column_of(records, kTimestamp), time_unit, mooncake);
    const std::vector<int> inputs =
        read_lengths(column_of(records, mooncake ? kInputLength : kContextTokens));
    const std::vector<int> outputs =
        read_lengths(column_of(records, mooncake ? kOutputLength : kGeneratedTokens));

    const double first = std::ranges::min(times);
    std::vector<TraceRow> rows;
    rows.reserve(records.size());
    for (std::size_t i = 0; i < records.size(); ++i) {
        rows.push_back({times[i] - first, inputs[i], outputs[i], read_blocks(records[i])});
    }
    std::ranges::stable_sort(rows, {}, &TraceRow::time);
    return rows;
}

}  // namespace

std::vector<TraceRow> read_trace(const std::filesystem::path& path,
                                 std::optional<double> time_unit) {
    const std::vector<Record> records =
        read_records(path, {kFieldNames.front()}, {kFieldNames.begin() + 1, kFieldNames.end()});
    return naming_file(path, [&] { return trace_rows(records, time_unit); });
}

}  // namespace halfbyte::bench
