#include "toolkit/bench/point.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "toolkit/common/percentile.h"

namespace halfbyte::bench {
namespace {

constexpr double kNever = 1e300;  // finite, so that interpolating gives a number
constexpr int kFewestForP95 = 20;
constexpr double kLatenciesInARun = 10;
constexpr double kKeepingUp = 0.9;

double ttft_of(const Timing& timing) {
    return timing.failure.empty() ? timing.first_token - timing.due : kNever;
}

double tpot_of(const Timing& timing) {
    if (!timing.failure.empty()) {
        return kNever;
    }
    return timing.output_tokens > 1 ? (timing.end - timing.first_token) / (timing.output_tokens - 1)
                                    : 0;
}

bool within(const Bound& bound, double ttft, double tpot) {
    return ttft <= bound.max_ttft.value_or(kNever) &&
           tpot * bound.min_tokens_per_second.value_or(0) <= 1;
}

bool meets(const Bound& bound, std::span<const Timing> timings) {
    std::vector<double> ttfts;
    std::vector<double> tpots;
    int failed = 0;
    for (const Timing& timing : timings) {
        ttfts.push_back(ttft_of(timing));
        if (timing.output_tokens > 1 || !timing.failure.empty()) {
            tpots.push_back(tpot_of(timing));
        }
        failed += timing.failure.empty() ? 0 : 1;
    }
    return 20.0 * failed <= static_cast<double>(timings.size()) &&
           within(bound, spread_of(ttfts).p95, spread_of(tpots).median);
}

void add_latencies(std::span<const Timing> timings, Point& point) {
    std::vector<double> ttfts;
    std::vector<double> tpots;
    std::vector<double> gaps;
    std::vector<double> latencies;
    for (const Timing& timing : timings) {
        if (!timing.failure.empty()) {
            continue;
        }
        ttfts.push_back(1000 * ttft_of(timing));
        latencies.push_back(1000 * (timing.end - timing.due));
        if (timing.output_tokens > 1) {
            tpots.push_back(1000 * tpot_of(timing));
        }
        for (const float gap : timing.gaps) {
            gaps.push_back(1000.0 * gap);
        }
    }
    point.ttft_ms = spread_of(std::move(ttfts));
    point.tpot_ms = spread_of(std::move(tpots));
    point.itl_ms = spread_of(std::move(gaps));
    point.e2e_latency_ms = spread_of(std::move(latencies));
}

void add_counts(std::span<const Timing> timings, const Bound& bound, Point& point) {
    std::optional<double> cached;
    for (const Timing& timing : timings) {
        if (!timing.failure.empty()) {
            ++point.failures[timing.failure];
            continue;
        }
        ++point.completed;
        point.total_input_tokens += timing.input_tokens;
        point.total_output_tokens += timing.output_tokens;
        if (timing.cached_tokens) {
            cached = cached.value_or(0) + *timing.cached_tokens;
        }
        if (within(bound, ttft_of(timing), tpot_of(timing))) {
            point.request_goodput += 1 / point.duration;
            point.output_goodput += timing.output_tokens / point.duration;
        }
    }
    point.request_throughput = point.completed / point.duration;
    point.output_throughput = static_cast<double>(point.total_output_tokens) / point.duration;
    if (cached && point.total_input_tokens > 0) {
        point.cache_hit_rate = *cached / static_cast<double>(point.total_input_tokens);
    }
}

void add_warnings(std::span<const Timing> timings, Point& point) {
    for (const auto& [cause, count] : point.failures) {
        point.warnings.push_back(
            fmt::format("{} of {} requests failed: {}", count, timings.size(), cause));
    }
    if (point.completed == 0) {
        return;
    }
    if (!point.keeps_up) {
        point.warnings.push_back(
            fmt::format("Only {:.3g} of the {:.3g} requests/s offered were served",
                        point.request_throughput, point.request_rate));
    }
    if (point.completed < kFewestForP95) {
        point.warnings.push_back(
            fmt::format("The run is too short: a p95 needs at least {} requests, not {}",
                        kFewestForP95, point.completed));
    }
    const double latency = point.e2e_latency_ms.mean / 1000;
    if (point.holds() && point.concurrency > 1 &&
        is_short_run(point.duration, point.e2e_latency_ms)) {
        point.warnings.push_back(fmt::format(
            "The run is too short: it lasts {:.1f} times a request's latency, not {}, so its start "
            "and its drain weigh on the figures",
            point.duration / latency, kLatenciesInARun));
    }
}

}  // namespace

std::string Bound::describe() const {
    std::string text = max_ttft ? fmt::format("p95 TTFT at most {} s", *max_ttft) : "";
    if (min_tokens_per_second) {
        text += fmt::format("{}at least {} tokens/s a user", text.empty() ? "" : ", and ",
                            *min_tokens_per_second);
    }
    return text;
}

Spread spread_of(std::vector<double> values) {
    if (values.empty()) {
        return {};
    }
    std::ranges::sort(values);
    return {
        .mean = std::reduce(values.begin(), values.end()) / static_cast<double>(values.size()),
        .median = percentile(values, 0.5),
        .p95 = percentile(values, 0.95),
        .p99 = percentile(values, 0.99),
    };
}

int Point::failed() const {
    int count = 0;
    for (const auto& [cause, requests] : failures) {
        count += requests;
    }
    return count;
}

double Point::tokens_per_second_per_user() const {
    return tpot_ms.median > 0 ? 1000 / tpot_ms.median : 0;
}

bool is_keeping_up(double served, double offered) {
    return !std::isfinite(offered) || served >= kKeepingUp * offered;
}

bool blames_client(std::span<const std::string> warnings) {
    return std::ranges::any_of(warnings, [](const std::string& warning) {
        return warning.starts_with(kClientBottleneck);
    });
}

bool is_short_run(double seconds, const Spread& e2e_latency_ms) {
    return seconds < kLatenciesInARun * e2e_latency_ms.mean / 1000;
}

Point summarize(std::span<const Timing> timings, double request_rate, double arrival_seconds,
                const Bound& bound) {
    Point point = {
        .request_rate = request_rate,
        .arrival_seconds = arrival_seconds,
        .duration = std::max(arrival_seconds, 1e-9),
        .meets_bound = !bound.any() || meets(bound, timings),
    };
    for (const Timing& timing : timings) {
        point.duration = std::max(point.duration, timing.end);
    }
    add_counts(timings, bound, point);
    add_latencies(timings, point);
    point.concurrency = point.request_throughput * point.e2e_latency_ms.mean / 1000;
    point.keeps_up = is_keeping_up(point.request_throughput, request_rate);
    add_warnings(timings, point);
    return point;
}

}  // namespace halfbyte::bench
