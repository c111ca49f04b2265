#include "toolkit/common/records.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_encoding.h"
#include "base/user_files.h"
#include "toolkit/common/csv.h"

namespace halfbyte {
namespace {

using Fields = std::vector<std::string>;

constexpr int kMaxRowsAboveHeader = 50;

/// "Correct Answer" and "correct_answer" are one name.
std::string plain_name(std::string_view name) {
    std::string plain = ascii_lower_case(name);
    std::erase_if(plain, [](char letter) { return letter == ' ' || letter == '_'; });
    return plain;
}

std::string field_of(const Json& object, const std::string& field, int line, bool optional) {
    const Json* value = find_field(object, field);
    if (value == nullptr && !optional) {
        fail("line {} has no field \"{}\"", line, field);
    }
    if (value == nullptr || value->is_null()) {
        return "";
    }
    if (value->is_string()) {
        return compose_accents(unify_line_ends(trimmed(value->get_ref<const std::string&>())));
    }
    if (value->is_object() || (value->is_array() && !optional)) {
        fail("line {} has a list or an object for \"{}\", not a text", line, field);
    }
    return value->dump();
}

std::vector<Record> json_records(std::string_view text, const Fields& fields,
                                 std::size_t required) {
    std::vector<Record> records;
    for_each_json_object(text, /*whole=*/true, [&](const Json& object, int line) {
        Record& record = records.emplace_back(Record{.line = line});
        for (std::size_t i = 0; i < fields.size(); ++i) {
            record.values.push_back(field_of(object, fields[i], line, /*optional=*/i >= required));
        }
    });
    return records;
}

struct CsvHeader {
    CsvRow row;
    char separator = ',';
    std::ptrdiff_t named = 0;  // how many of the fields
};

std::ptrdiff_t count_columns(const CsvRow& row, const std::string& field) {
    return std::ranges::count(row.cells, plain_name(field), plain_name);
}

/// The header is the first row that names the most fields, with whichever separator makes it do so.
CsvHeader find_header(std::string_view text, const Fields& fields) {
    std::size_t top = 0;
    for (int line = 0; line < kMaxRowsAboveHeader; ++line) {
        top = std::min(text.find('\n', top), text.size()) + 1;
    }
    CsvHeader best;
    for (const char separator : {',', ';', '\t', '|'}) {
        for (const CsvRow& row : read_csv(text.substr(0, top), separator)) {
            const auto named = std::ranges::count_if(
                fields, [&](const std::string& field) { return count_columns(row, field) > 0; });
            // A header that begins with a tab would also pass for one cell between commas.
            const bool splits_better = row.line == best.row.line && row.width > best.row.width;
            if (named > best.named || (named == best.named && splits_better)) {
                best = {row, separator, named};
            }
        }
    }
    return best;
}

/// The column of each field, or one past the last for an optional field that is absent.
std::vector<std::size_t> find_columns(const CsvRow& header, const Fields& fields,
                                      std::size_t required) {
    header.check_quotes();
    std::vector<std::size_t> columns;
    for (const std::string& field : fields) {
        const std::ptrdiff_t count = count_columns(header, field);
        if (count > 1 || (count == 0 && columns.size() < required)) {
            fail("has {} column named \"{}\"", count == 0 ? "no" : "more than one", field);
        }
        const auto found = std::ranges::find(header.cells, plain_name(field), plain_name);
        columns.push_back(count == 0 ? header.width : found - header.cells.begin());
    }
    if (header.cells.empty()) {
        fail("has none of the columns \"{}\"", fmt::join(fields, "\", \""));
    }
    return columns;
}

std::vector<Record> csv_records(std::string_view text, const Fields& fields, std::size_t required) {
    const CsvHeader header = find_header(text, fields);
    const std::vector<std::size_t> columns = find_columns(header.row, fields, required);

    std::vector<Record> records;
    for (CsvRow& row : read_csv(text, header.separator)) {
        Fields cells = std::move(row.cells);  // so that a large table is not held twice
        // Files that were joined repeat their header.
        if (row.line <= header.row.line || cells == header.row.cells || cells == Fields{"```"}) {
            continue;
        }
        row.check_quotes();
        if (cells.size() > header.row.width) {
            fail(
                "line {} has {} cells, but the header has {}; quote a cell that holds the "
                "separator",
                row.line, cells.size(), header.row.width);
        }
        Record& record = records.emplace_back(Record{.line = row.line});
        for (const std::size_t column : columns) {
            record.values.push_back(column < cells.size() ? cells[column] : "");
        }
    }
    return records;
}

bool looks_like_json(std::string_view text) {
    text = trimmed(text);
    return trimmed(text.substr(text.starts_with('[') ? 1 : 0)).starts_with('{');
}

}  // namespace

std::vector<Record> read_records(const std::filesystem::path& path, const Fields& fields,
                                 const Fields& optional_fields) {
    Fields all = fields;
    all.insert(all.end(), optional_fields.begin(), optional_fields.end());

    const std::string text = read_user_start(path).text;
    std::vector<Record> records = naming_file(path, [&] {
        const bool json = has_json_extension(path) || looks_like_json(text);
        return json ? json_records(text, all, fields.size())
                    : csv_records(compose_accents(text), all, fields.size());
    });
    if (records.empty()) {
        fail("{}: has no records", path.string());
    }
    for (const Record& record : records) {
        const std::size_t empty = std::ranges::find(record.values, "") - record.values.begin();
        if (empty < fields.size()) {
            fail("{}: line {} has no value for \"{}\"", path.string(), record.line, fields[empty]);
        }
    }
    return records;
}

bool has_column(const std::filesystem::path& path, const std::string& field) {
    return find_header(read_user_start(path).text, {field}).named > 0;
}

const Json* find_field(const Json& object, std::string_view name) {
    const std::string wanted = plain_name(name);
    for (auto field = object.begin(); object.is_object() && field != object.end(); ++field) {
        if (plain_name(field.key()) == wanted) {
            return &field.value();
        }
    }
    return nullptr;
}

}  // namespace halfbyte
