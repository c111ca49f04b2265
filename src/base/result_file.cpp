#include "base/result_file.h"

#include "base/json_fields.h"
#include "base/output_file.h"
#include "base/strings.h"
#include "base/user_files.h"

namespace halfbyte {
namespace {

bool holds_result(const std::filesystem::path& path, const ResultFormat& format,
                  std::string_view task) {
    Json json;
    try {
        json = read_user_json(path);
    } catch (const Error&) {
        return false;
    }
    return naming_file(path, [&] { return is_result(json, format); }) &&
           (task.empty() || member(json, "task") == task);
}

}  // namespace

Json new_result(const ResultFormat& format) {
    return {{"format", format.name}, {"version", format.version}};
}

bool is_result(const Json& json, const ResultFormat& format) {
    if (member(json, "format") != format.name) {
        return false;
    }
    if (const auto version = field<double>(json, "version"); version != format.version) {
        fail("has version {} of the format {}, but this release reads only version {}", version,
             format.name, format.version);
    }
    return true;
}

void check_result_path(const std::filesystem::path& path, const ResultFormat& format,
                       std::string_view task) {
    if (std::filesystem::exists(path)) {
        const bool replaceable =
            std::filesystem::is_regular_file(path) &&
            (std::filesystem::is_empty(path) || holds_result(path, format, task));
        if (!replaceable) {
            fail("{}: exists, and is not a result of this command; choose another --output-file",
                 path.string());
        }
    }
    check_writable(path);
}

void write_json_file(const std::filesystem::path& path, const Json& json) {
    write_output_file(path, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::set<std::filesystem::path> json_files_in(const std::filesystem::path& folder) {
    std::set<std::filesystem::path> files;
    for (const std::filesystem::path& entry : std::filesystem::directory_iterator(folder)) {
        if (ascii_lower_case(entry.extension().string()) == ".json" &&
            !entry.filename().string().starts_with('.') && !std::filesystem::is_directory(entry)) {
            files.insert(entry);
        }
    }
    return files;
}

}  // namespace halfbyte
