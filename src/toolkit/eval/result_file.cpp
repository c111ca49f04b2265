#include "toolkit/eval/result_file.h"

#include "base/json_fields.h"
#include "base/user_files.h"

namespace halfbyte::eval {

std::string with_activations(const std::string& model, const Settings& settings) {
    const auto found = settings.find("activations");
    return found == settings.end() ? model : model + " (activations: " + found->second + ")";
}

Json new_task_result(std::string_view task) {
    Json json = new_result(kEvalFormat);
    json["task"] = task;
    return json;
}

std::string task_of(const Json& json, const std::filesystem::path& path) {
    return naming_file(
        path, [&] { return is_result(json, kEvalFormat) ? field<std::string>(json, "task") : ""; });
}

}  // namespace halfbyte::eval
