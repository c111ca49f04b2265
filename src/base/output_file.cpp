#include "base/output_file.h"

#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/user_files.h"

namespace halfbyte {
namespace {

bool holds_format(const std::filesystem::path& path, std::string_view format) {
    try {
        const Json json = read_user_json(path);
        return json.contains("format") && json["format"] == std::string(format);
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

void check_writable(const std::filesystem::path& path) {
    const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    if (access((folder / ".").c_str(), W_OK) != 0) {
        fail("{}: cannot be written: {}", path.string(), std::strerror(errno));
    }
}

void check_result_path(const std::filesystem::path& path, std::string_view format) {
    if (std::filesystem::exists(path)) {
        const bool replaceable = std::filesystem::is_regular_file(path) &&
                                 (std::filesystem::is_empty(path) || holds_format(path, format));
        if (!replaceable) {
            fail("{}: exists, and is not a {} result; choose another --output-file", path.string(),
                 format);
        }
    }
    check_writable(path);
}

void write_output_file(const std::filesystem::path& path, std::string_view text) {
    const std::string draft = fmt::format("{}.{}.tmp", path.string(), getpid());

    std::FILE* file = std::fopen(draft.c_str(), "wb");
    bool worked = file != nullptr;
    if (worked) {
        worked = std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
                 std::fflush(file) == 0 && fsync(fileno(file)) == 0;
        std::fclose(file);
    }
    if (!worked || std::rename(draft.c_str(), path.c_str()) != 0) {
        const std::string cause = std::strerror(errno);
        unlink(draft.c_str());
        fail("{}: cannot be written: {}", path.string(), cause);
    }
}

void write_json_file(const std::filesystem::path& path, const Json& json) {
    write_output_file(path, json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace halfbyte
