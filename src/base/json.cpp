#include "base/json.h"

#include "base/files.h"
#include "base/json_fields.h"

namespace halfbyte {
namespace {

/// Copying a value recurses, and the parser copies an object's members as it grows.
constexpr int kDeepestJson = 512;

bool is_nested_too_deeply(std::string_view json) {
    int depth = 0;
    bool in_string = false;
    for (std::size_t i = 0; i < json.size() && depth <= kDeepestJson; ++i) {
        const char symbol = json[i];
        if (in_string || symbol == '"') {
            in_string = in_string != (symbol == '"');
            i += symbol == '\\' ? 1 : 0;
        } else {
            depth += (symbol == '[' || symbol == '{') - (symbol == ']' || symbol == '}');
        }
    }
    return depth > kDeepestJson;
}

}  // namespace

Json read_json_file(const std::filesystem::path& path) {
    const std::string text = read_text_file(path);
    if (is_nested_too_deeply(text)) {
        fail("{}: is nested more than {} deep", path.string(), kDeepestJson);
    }
    try {
        return Json::parse(text);
    } catch (const Json::exception& error) {
        fail("{}: is not valid JSON: {}", path.string(), reason_of(error));
    }
}

}  // namespace halfbyte
