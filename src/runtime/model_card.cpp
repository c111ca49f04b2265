#include "runtime/served_model.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/strings.h"
#include "model/inspect.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {
namespace {

/// The format of the most parameters, with both kinds of FP4 under one name.
std::string main_format(const Inspection& inspection, const LoadQuantization& at_load) {
    std::map<std::string, std::uint64_t> parameters;
    for (const WeightGroup& group : inspection.groups) {
        std::string format = ascii_lower_case(group.format);
        const auto converted = group.role == WeightRole::routed_expert && at_load.format
                                   ? at_load.format
                                   : at_load.dense;
        if (converted && is_among(format, {"bf16", "f16", "f32"})) {
            format = ascii_lower_case(name_of(*converted));
        }
        parameters[format] += group.parameters;
    }
    const auto most =
        std::ranges::max_element(parameters, {}, [](const auto& entry) { return entry.second; });
    const std::string format = most == parameters.end() ? "" : most->first;
    if (format.ends_with("fp4")) {
        return "fp4";
    }
    return is_among(format, {"f16", "f32"}) ? "fp" + format.substr(1) : format;
}

}  // namespace

void describe_model(ModelCard& card, const ModelOptions& options,
                    const std::filesystem::path& folder) {
    const Inspection inspection = inspect_model(folder);
    card.path = options.model_path;
    card.type = inspection.config.value().model_type;
    card.quantization = main_format(inspection, options.quantization);
    for (const Json& name : read_json_file(folder / "config.json").value("architectures", Json())) {
        if (name.is_string()) {
            card.architectures.push_back(name);
        }
    }
}

}  // namespace halfbyte
