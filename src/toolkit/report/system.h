#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "toolkit/bench/result.h"
#include "toolkit/common/gpu_prices.h"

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
    double tokens_per_second_per_user = 0;
    double p95_ttft_ms = 0;
    double single_stream_tokens_per_second = 0;
    double usd_per_million_output_tokens = 0;  // 0 if the plan has no price
    std::string limited_by;
    std::string serve_command;
};

struct Pricing {
    Rental rental;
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

    /// The cost of a million output tokens at some throughput. 0 if that is, or without a price.
    double usd_per_million(double tokens_per_second) const {
        return pricing && tokens_per_second > 0 ? pricing->rental.usd_per_million(tokens_per_second)
                                                : 0;
    }
};

/// 0 for a load that the server fell behind, which is no way to run it under a bound.
inline double priced_throughput(const bench::Result& ramp, const bench::Point& point) {
    return point.keeps_up || !ramp.bound.any() ? point.output_throughput : 0;
}

// From a result of `bench`, one of `plan`, and one of the systems in a result of `cost`.
System measured_system(const Json& json, const std::string& name);
System planned_system(const Json& json, const std::string& name);
System priced_system(const Json& json);

/// Gives each price to the system that it was made from, or else adds its system.
void merge_prices(std::vector<System> priced, std::vector<System>& systems);

}  // namespace halfbyte::report
