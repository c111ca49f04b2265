#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/kv_cache.h"
#include "model/weight_table.h"

namespace halfbyte {

/// The weights that have one role and one format.
struct WeightGroup {
    bool mtp = false;
    WeightRole role = WeightRole::norm;
    std::string format;

    int count = 0;
    std::uint64_t parameters = 0;
    std::uint64_t bytes = 0;
};

struct Inspection {
    std::optional<ModelConfig> config;
    int files = 0;
    std::uint64_t bytes = 0;
    std::uint64_t bytes_read_per_token = 0;
    std::vector<WeightGroup> groups;
    bool stacked_experts = false;
    std::uint64_t image_tower_bytes = 0;  // of `bytes`; they are not loaded

    std::vector<std::string> unused_tensors;
    std::vector<std::string> dead_exclude_patterns;
    std::vector<std::string> problems;  // any one keeps the model from loading
};

/// Reads a model's config and the headers of its weights, and goes on past whatever is wrong.
Inspection inspect_model(const std::filesystem::path& folder);

/// A line for each kind of attention that the model's layers have, with their number.
std::vector<std::string> describe_attention(const ModelConfig& config);

/// What a long sequence's windows and unfinished pools hold at most, without rounding to pages.
std::size_t window_bytes(const CacheNeeds& needs);

}  // namespace halfbyte
