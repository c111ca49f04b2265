#include "base/json.h"

#include "base/files.h"
#include "base/json_fields.h"

namespace halfbyte {

Json read_json_file(const std::filesystem::path& path) {
    try {
        return Json::parse(read_text_file(path));
    } catch (const Json::exception& error) {
        fail("{}: is not valid JSON: {}", path.string(), reason_of(error));
    }
}

}  // namespace halfbyte
