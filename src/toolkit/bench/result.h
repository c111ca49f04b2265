#pragma once

// The result file of `halfbyte bench`.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "toolkit/bench/point.h"
#include "toolkit/bench/prompt_source.h"
#include "toolkit/bench/workload.h"

namespace halfbyte::bench {

struct Result {
    std::string label;
    std::string model;
    std::string url;
    std::string date;
    std::string hardware;  // as the user named it; may be empty
    std::optional<int> gpus;

    std::string workload;
    PromptSource prompts;
    std::optional<int> max_concurrency;
    Bound bound;

    bool complete = false;
    std::vector<Point> points;  // slowest first
};

void write_result(const std::filesystem::path& path, const Result& result,
                  const WorkloadOptions& workload);

/// Fails if a field is missing or of another type.
Result parse_result(const Json& json);

}  // namespace halfbyte::bench
