#include "toolkit/bench/run_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace halfbyte::bench {
namespace {

constexpr double kBusyShare = 0.8;
constexpr double kHarmlessLagMs = 10;
constexpr double kHarmlessLagShare = 0.05;  // of the median TTFT

bool differ(double reported, double asked, double share) {
    return std::abs(reported - asked) > share * asked;
}

}  // namespace

void RunChecks::add(const Request& request, const Answer& answer) {
    if (answer.timing.failure.empty()) {
        asked_input += request.input_len();
        asked_output += request.output_len;
        without_usage += answer.has_usage ? 0 : 1;
    } else if (!answer.detail.empty()) {
        details.try_emplace(answer.timing.failure, answer.detail);
    }
}

void RunChecks::warn(const WorkloadOptions& workload, Point& point) const {
    const auto input = static_cast<double>(point.total_input_tokens);
    const auto output = static_cast<double>(point.total_output_tokens);
    if (without_usage > 0) {
        point.warnings.push_back(fmt::format(
            "{} answers had no usage; as they ended at max_tokens, they count as that long",
            without_usage));
    }
    if (differ(input, asked_input, 0.05)) {
        point.warnings.push_back(fmt::format(
            "The server counted {} prompt tokens, not the {} that were meant; a text needs the "
            "model's --tokenizer, and a chat adds its template",
            input, asked_input));
    }
    if (differ(output, asked_output, 0.01)) {
        point.warnings.push_back(fmt::format(
            "The server made {} output tokens, not the {} that were asked for{}", output,
            asked_output, output < asked_output ? "; it may not obey ignore_eos" : ""));
    }
    const bool hit_rate_is_known = workload.cache_hit_rate && workload.turns == 1;
    if (hit_rate_is_known && point.cache_hit_rate &&
        std::abs(*point.cache_hit_rate - *workload.cache_hit_rate) > 0.05) {
        point.warnings.push_back(
            fmt::format("The server found {:.0f}% of the prompts cached, not {:.0f}%",
                        100 * *point.cache_hit_rate, 100 * *workload.cache_hit_rate));
    }

    const double lag = spread_of(lags_ms).p95;
    if (lag > std::max(kHarmlessLagMs, kHarmlessLagShare * point.ttft_ms.median)) {
        point.warnings.push_back(
            fmt::format("{}: it sent requests {:.0f} ms late (p95), which TTFT includes",
                        kClientBottleneck, lag));
    }
    if (cpu_seconds > kBusyShare * point.duration) {
        point.warnings.push_back(fmt::format("{}: its thread was busy {:.0f}% of the time",
                                             kClientBottleneck,
                                             100 * std::min(cpu_seconds / point.duration, 1.0)));
    }
}

}  // namespace halfbyte::bench
