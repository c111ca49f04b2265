#include "eval/result_file.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "base/user_files.h"

namespace halfbyte::eval {
namespace {

constexpr const char* kFormat = "halfbyte-eval";
constexpr int kVersion = 1;

bool holds_result(const std::filesystem::path& path, std::string_view task) {
    try {
        return task_of(read_user_json(path), path) == task;
    } catch (const Error&) {
        return false;
    }
}

}  // namespace

Json new_result(std::string_view task) {
    return {{"format", kFormat}, {"version", kVersion}, {"task", task}};
}

std::string task_of(const Json& json, const std::filesystem::path& path) {
    if (!json.contains("format") || json["format"] != kFormat) {
        return "";
    }
    if (!json.contains("version") || json["version"] != kVersion) {
        fail("{}: its \"version\" is not the number {}, the only one that this halfbyte reads",
             path.string(), kVersion);
    }
    if (!json.contains("task") || !json["task"].is_string()) {
        fail("{}: names no \"task\"", path.string());
    }
    return json["task"];
}

void check_output_file(const std::filesystem::path& path, std::string_view task) {
    if (std::filesystem::exists(path)) {
        const bool replaceable = std::filesystem::is_regular_file(path) &&
                                 (std::filesystem::is_empty(path) || holds_result(path, task));
        if (!replaceable) {
            fail("{}: exists, and is not a result of `eval {}`; choose another --output-file",
                 path.string(), task);
        }
    }
    check_writable(path);
}

void write_result_file(const std::filesystem::path& path, const Json& result) {
    write_json_file(path, result);
}

void to_json(Json& json, const Estimate& estimate) {
    json = {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

}  // namespace halfbyte::eval
