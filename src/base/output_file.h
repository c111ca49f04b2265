#pragma once

// Files that a command writes for the user. A result is one JSON object that starts with its
// "format", such as "halfbyte-bench", and that format's "version".

#include <filesystem>
#include <string_view>

#include "base/json.h"

namespace halfbyte {

/// For the start of a long run. Makes the folders above `path`, and fails if it cannot be written.
void check_writable(const std::filesystem::path& path);

/// The same, and fails unless `path` is free, empty, or holds a result of this format.
void check_result_path(const std::filesystem::path& path, std::string_view format);

/// The file is replaced whole or not at all.
void write_output_file(const std::filesystem::path& path, std::string_view text);

void write_json_file(const std::filesystem::path& path, const Json& json);

}  // namespace halfbyte
