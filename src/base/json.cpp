#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

namespace halfbyte {

Json read_json_file(const std::filesystem::path& path) {
    try {
        return Json::parse(read_text_file(path));
    } catch (const Json::exception& error) {
        const std::string_view reason = error.what();
        fail("{}: is not valid JSON: {}", path.string(), reason.substr(reason.find("] ") + 2));
    }
}

}  // namespace halfbyte
