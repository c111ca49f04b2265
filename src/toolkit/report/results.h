#pragma once

// What `cost` and `report` take from the result files of the other commands.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "toolkit/bench/cost.h"
#include "toolkit/bench/result.h"
#include "toolkit/eval/estimate.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

struct PlannedLayout {
    std::string name;
    bool fits = false;
    std::string why_not;

    int draft_depth = 0;
    double weight_bytes_per_rank = 0;
    double kv_capacity_tokens = 0;
    double request_rate = 0;
    double output_throughput = 0;
    double median_tpot_ms = 0;
    double p95_ttft_ms = 0;
    double single_stream_tokens_per_second = 0;
    double usd_per_million_output_tokens = 0;  // 0 if the plan has no price
    std::string limited_by;
    std::string serve_command;
};

struct Pricing {
    bench::Rental rental;
    std::string source;
    std::string date;  // empty unless the price is built in
};

/// Something that makes tokens: a measured server, a plan, or a figure that the user gave.
struct System {
    std::string name;
    std::string model;
    std::string workload;
    std::optional<bench::PromptSource> prompts;  // if it was measured
    std::string hardware;
    std::optional<int> gpus;
    bool simulated = false;

    std::optional<bench::Result> ramp;
    std::vector<PlannedLayout> layouts;  // best first

    // Where it would be run. 0 if it has no such point, or if the requests are not known.
    double output_throughput = 0;
    double request_throughput = 0;
    std::optional<double> accept_length;
    std::string basis;  // "that of the knee, at 2.4 requests/s", or why there is no point
    std::vector<std::string> warnings;

    std::string doubt;          // why that speed may not be the server's own, if it may not
    bool price_anyway = false;  // the user has chosen so, in spite of the doubt

    std::optional<Pricing> pricing;

    std::string describe_prompts() const { return prompts ? prompts->describe() : ""; }
};

struct Accuracy {
    std::string name;
    std::string model;
    std::string task;
    std::string metric;
    int questions = 0;
    int truncated = 0;
    int failed = 0;
    eval::Estimate score;
};

struct Difference {
    std::string models;  // "mxfp4 against bf16"
    std::string task;
    std::string metric;
    int questions = 0;
    eval::Estimate baseline;
    eval::Estimate candidate;
    eval::Estimate difference;
    double margin = 0;
    std::string verdict;  // empty for a row that was not judged
};

struct Divergence {
    std::string baseline;
    std::string candidate;
    std::int64_t tokens = 0;
    eval::Estimate mean_kl;
    eval::Estimate top1_agreement;
    eval::Estimate perplexity_ratio;
};

struct Results {
    std::vector<System> systems;
    std::vector<Accuracy> accuracies;
    std::vector<Difference> differences;
    std::vector<Divergence> divergences;
    std::vector<std::string> accuracy_warnings;
    Document devices;  // from the GPU kit, `selftest` and `profile`
};

/// Each path is a result file, or a folder of them. A result of `cost` gives its prices to the
/// systems that it was made from.
Results read_results(const std::vector<std::string>& paths);

}  // namespace halfbyte::report
