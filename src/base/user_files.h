#pragma once

// Reads a text or JSON file that a user brings, however an editor saved it. Errors name the
// file and the line, and never quote the content, which may be a secret test set.

#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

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

/// The text as `decode_text` gives it, with composed accents.
std::string read_user_text(const std::filesystem::path& path);

struct FileStart {
    std::string text;   // as `decode_text` gives it, and not blank; accents are as saved
    bool whole = true;  // or else the file goes on
};

/// The text of a file's first `most_bytes`. The rest is not read.
FileStart read_user_start(const std::filesystem::path& path,
                          std::size_t most_bytes = std::numeric_limits<std::size_t>::max());

/// One JSON value, which may have comments. Its texts are left as they are.
Json read_user_json(const std::filesystem::path& path);

/// The same for the part of a file that starts at `first_line`. Errors name only the line.
Json parse_user_json(std::string_view text, int first_line);

}  // namespace halfbyte
