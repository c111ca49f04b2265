#pragma once

// Named fields from a user's table or JSON records. Names match whatever their letter case, spaces
// and underscores. Errors never quote the content, which may be a secret test set.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/json.h"

namespace halfbyte {

struct Record {
    int line = 0;                     // where it starts, counted from 1
    std::vector<std::string> values;  // one for each field asked for: trimmed, and never empty
};

/// These fields of every record of a JSONL file, a JSON array or a CSV file; at least one record.
/// A JSON number comes as text. The values of `optional_fields` follow; they may be empty, or a
/// JSON list as text.
std::vector<Record> read_records(const std::filesystem::path& path,
                                 const std::vector<std::string>& fields,
                                 const std::vector<std::string>& optional_fields = {});

/// Whether a CSV file's header names this field.
bool has_column(const std::filesystem::path& path, const std::string& field);

/// Null if `object` is not one, or has no field of such a name.
const Json* find_field(const Json& object, std::string_view name);

bool has_json_extension(const std::filesystem::path& path);

/// Takes objects one after another, so that lines, arrays and indented objects all read alike. If
/// the text is not `whole`, an object that it cuts short is passed over.
void for_each_json_object(std::string_view text, bool whole,
                          FunctionRef<void(const Json& object, int line)> visit);

}  // namespace halfbyte
