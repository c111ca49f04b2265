#include "base/user_files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "base/files.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "base/text_encoding.h"

namespace halfbyte {
namespace {

std::string text_of_file(std::string_view bytes, bool whole, const std::filesystem::path& path) {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kSignatures{{
        {"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"},
        {"\xD0\xCF\x11\xE0", "an Office file; save it as CSV or text"},
        {"\x1F\x8B", "compressed with gzip; unpack it"},
        {"PAR1\x15", "a Parquet file; convert it to JSONL"},
    }};
    for (const auto& [signature, what] : kSignatures) {
        if (bytes.starts_with(signature)) {
            fail("{}: is {}", path.string(), what);
        }
    }
    return decode_text(bytes, whole, path.string());
}

}  // namespace

std::string read_user_text(const std::filesystem::path& path) {
    return compose_accents(text_of_file(read_file(path), /*whole=*/true, path));
}

FileStart read_user_start(const std::filesystem::path& path, std::size_t most_bytes) {
    std::error_code no_size;
    const bool whole = std::filesystem::file_size(path, no_size) <= most_bytes || no_size;

    std::string bytes = whole ? read_file(path) : std::string(most_bytes, '\0');
    if (!whole && !std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
        fail("{}: cannot be read", path.string());
    }
    FileStart start = {text_of_file(bytes, whole, path), whole};
    if (trimmed(start.text).empty()) {
        fail("{}: is empty", path.string());
    }
    return start;
}

Json read_user_json(const std::filesystem::path& path) {
    const std::string text = read_user_start(path).text;
    return naming_file(path, [&] { return parse_user_json(text, 1); });
}

// nlohmann's own messages quote the content.
Json parse_user_json(std::string_view text, int first_line) {
    try {
        return parse_json(text, {.comments = true});
    } catch (const JsonError& error) {
        if (error.kind == JsonError::Kind::depth) {
            fail("the JSON at line {} {}", first_line, error.what());
        }
        if (error.kind == JsonError::Kind::large_number) {
            fail("the JSON at line {} has a number that is too large", first_line);
        }
        const auto line = first_line + std::ranges::count(text.substr(0, error.byte - 1), '\n');
        fail("line {} is not valid JSON{}", line,
             error.byte > text.size() ? ": it is cut short" : "");
    }
}

}  // namespace halfbyte
