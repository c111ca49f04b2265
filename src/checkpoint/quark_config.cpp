#include "checkpoint/quark_config.h"

#include <nlohmann/json.hpp>

namespace halfbyte {
namespace {

// The keys that Quark 0.13 exports, less those that only tune its own run.
constexpr const char* kTensorSpec = R"({
    "dtype": "fp4", "is_dynamic": false, "qscheme": "per_group", "ch_axis": -1, "group_size": 32,
    "block_size": null, "symmetric": null, "round_method": "half_even", "scale_type": "float",
    "zero_point_type": "int32", "scale_format": "e8m0", "scale_calculation_mode": "even",
    "mx_element_dtype": null, "observer_cls": "PerBlockMXObserver", "is_scale_quant": false})";

constexpr const char* kFp8WeightChanges = R"({
    "dtype": "fp8_e4m3", "qscheme": "per_block", "ch_axis": null, "group_size": null,
    "block_size": [128, 128], "symmetric": true, "scale_type": "float32", "scale_format": null,
    "scale_calculation_mode": null, "observer_cls": "PerBlock2DMinMaxObserver"})";

constexpr const char* kFp8InputChanges = R"({
    "dtype": "fp8_e4m3", "group_size": 128, "symmetric": true, "scale_type": null,
    "scale_format": null, "scale_calculation_mode": null,
    "observer_cls": "PerGroupMinMaxObserver"})";

constexpr const char* kConfig = R"({
    "quant_method": "quark", "quant_mode": "eager_mode", "algo_config": null,
    "softmax_quant_spec": null, "global_quant_config": null, "layer_quant_config": {},
    "layer_type_quant_config": {}, "kv_cache_quant_config": {}, "kv_cache_post_rope": false,
    "export": {"kv_cache_group": [], "min_kv_scale": 0.0, "pack_method": "reorder",
               "weight_format": "real_quantized", "weight_merge_groups": null},
    "exclude": []})";

Json layer_config(WeightFormat format) {
    Json weight = Json::parse(kTensorSpec);
    Json input = weight;
    input["is_dynamic"] = true;
    if (format == WeightFormat::fp8) {
        weight.update(Json::parse(kFp8WeightChanges));
        input.update(Json::parse(kFp8InputChanges));
    }
    return {{"input_tensors", input},
            {"output_tensors", nullptr},
            {"weight", weight},
            {"bias", nullptr},
            {"target_device", nullptr}};
}

}  // namespace

Json quark_config(WeightFormat format, std::span<const std::string> excluded,
                  std::span<const std::string> fp8_patterns) {
    Json config = Json::parse(kConfig);
    config["global_quant_config"] = layer_config(format);
    const Json fp8 = layer_config(WeightFormat::fp8);
    for (const std::string& pattern : fp8_patterns) {
        config["layer_quant_config"][pattern] = fp8;
    }
    for (const std::string& module : excluded) {
        config["exclude"].push_back(module);
    }
    return config;
}

}  // namespace halfbyte
