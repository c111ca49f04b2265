#pragma once

// Reads the files that users bring, however an editor or a spreadsheet saved them. Errors name the
// file and the line, and never quote the content, which may be a secret test set.

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json.h"

namespace halfbyte {

/// Calls `read`, and puts the file's name before any error.
template <class Read>
auto naming_file(const std::filesystem::path& path, const Read& read) {
    try {
        return read();
    } catch (const Error& error) {
        fail("{}: {}", path.string(), error.what());
    }
}

/// The text as UTF-8 with composed accents and "\n" for every line end. The file may be UTF-8 or
/// UTF-16, with or without a byte-order mark, or Windows-1252.
std::string read_user_text(const std::filesystem::path& path);

/// One JSON value, in any of those encodings. Its texts are left as they are.
Json read_user_json(const std::filesystem::path& path);

struct Record {
    int line = 0;                     // where it starts, counted from 1
    std::vector<std::string> values;  // one for each field asked for: trimmed, and never empty
};

/// These fields of every record of a JSONL file, a JSON array or a CSV file; at least one record.
/// Names match whatever their letter case, spaces and underscores. A JSON number comes as text.
/// The values of `optional_fields` follow; they may be empty, or a JSON list as text.
std::vector<Record> read_records(const std::filesystem::path& path,
                                 const std::vector<std::string>& fields,
                                 const std::vector<std::string>& optional_fields = {});

/// Text to run a model over: the field `text` of each record of a .jsonl, .json or .csv file, or
/// else the whole file as one document. At least one, each trimmed and not empty. Records with no
/// text, which stand for blank lines in some data sets, are passed over.
std::vector<std::string> read_documents(const std::filesystem::path& path);

}  // namespace halfbyte
