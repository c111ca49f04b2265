#include "toolkit/common/records.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/parse_json.h"
#include "base/strings.h"
#include "base/user_files.h"

namespace halfbyte {
namespace {

/// Of the object that `text` starts with, or nothing if it never ends. A line end in a string ends
/// it too, for the parser to blame.
std::optional<std::size_t> object_size(std::string_view text) {
    std::size_t depth = 0;
    bool in_string = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '"') {
            in_string = !in_string;
        } else if (in_string && text[i] == '\n') {
            return i;
        } else if (in_string) {
            i += text[i] == '\\' ? 1 : 0;
        } else if (text[i] == '{' || text[i] == '[') {
            ++depth;
        } else if ((text[i] == '}' || text[i] == ']') && --depth == 0) {
            return i + 1;
        }
    }
    return std::nullopt;
}

/// Whether nothing is wrong with this JSON but that it stops too soon.
bool is_only_cut_short(std::string_view text) {
    try {
        parse_json(text);
        return false;
    } catch (const JsonError& error) {
        return error.kind == JsonError::Kind::syntax && error.byte > text.size();
    }
}

}  // namespace

bool has_json_extension(const std::filesystem::path& path) {
    return is_among(ascii_lower_case(path.extension().string()), {".jsonl", ".ndjson", ".json"});
}

void for_each_json_object(std::string_view text, bool whole,
                          FunctionRef<void(const Json& object, int line)> visit) {
    constexpr std::string_view kBetweenObjects = " \t\n,[]";
    bool any = false;
    std::optional<int> title_line;
    int line = 1;
    while (!text.empty()) {
        std::size_t size = 1;
        if (text.front() == '{') {
            const std::optional<std::size_t> closed = object_size(text);
            if (!closed && !whole && is_only_cut_short(text)) {
                return;
            }
            // Of one that never ends, the first line is to blame.
            size = closed ? *closed : std::min(text.find('\n'), text.size());
            visit(parse_user_json(text.substr(0, size), line), line);
            any = true;
        } else if (kBetweenObjects.find(text.front()) == std::string_view::npos) {
            const std::string_view words = text.substr(0, text.find('\n'));
            const bool title = !any && words.find_first_of("{}") == std::string::npos;
            if (!title && !words.starts_with("//") && !words.starts_with("```")) {
                fail("line {} is not a JSON object", line);
            }
            title_line = title_line.value_or(line);
            size = words.size();
        }
        line += std::ranges::count(text.substr(0, size), '\n');
        text.remove_prefix(size);
    }
    if (!any && title_line) {
        fail("line {} is not a JSON object", *title_line);
    }
}

}  // namespace halfbyte
