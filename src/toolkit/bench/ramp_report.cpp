#include "toolkit/bench/ramp_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "toolkit/bench/knee.h"

namespace halfbyte::bench {
namespace {

const char* verdict_on(const Point& point) {
    if (!point.meets_bound) {
        return "broken";
    }
    return point.keeps_up ? "met" : "behind";
}

/// Of a point that does not hold.
std::string describe_failure(const Point& point, const Bound& bound) {
    if (!point.meets_bound) {
        return fmt::format("{} requests/s break the bound of {}", rate_text(point.request_rate),
                           bound.describe());
    }
    return fmt::format("{} requests/s leave the server behind, with {} served",
                       rate_text(point.request_rate), format_figure(point.request_throughput));
}

}  // namespace

std::string rate_text(double rate) {
    return fmt::format("{:.6g}", rate);
}

std::optional<std::size_t> operating_point(const Result& result) {
    const std::vector<Point>& points = result.points;
    std::optional<std::size_t> best;
    if (result.bound.any()) {
        best = knee_of(points).point;
    } else if (!points.empty()) {
        best = std::ranges::max_element(points, {}, &Point::output_throughput) - points.begin();
    }
    return best && points[*best].output_throughput > 0 ? best : std::nullopt;
}

TextTable ramp_table(const Result& result) {
    TextTable table = {{"Offered/s", "Served/s", "Done", "Failed", "Output tok/s", "Goodput tok/s",
                        "TTFT p50 ms", "p95", "p99", "Tok/s a user", "Cached", "Accept length",
                        "Bound"}};
    const Knee knee = knee_of(result.points);

    for (std::size_t i = 0; i < result.points.size(); ++i) {
        const Point& point = result.points[i];
        const auto measured = [](double value) { return value > 0 ? format_figure(value) : "-"; };
        const char* verdict = i == knee.point ? "knee" : verdict_on(point);
        table.push_back({
            rate_text(point.request_rate),
            format_figure(point.request_throughput),
            std::to_string(point.completed),
            std::to_string(point.failed()),
            format_figure(point.output_throughput),
            result.bound.any() ? format_figure(point.output_goodput) : "-",
            measured(point.ttft_ms.median),
            measured(point.ttft_ms.p95),
            measured(point.ttft_ms.p99),
            measured(point.tokens_per_second_per_user()),
            point.cache_hit_rate ? fmt::format("{:.0f}%", 100 * *point.cache_hit_rate) : "-",
            measured(point.accept_length.value_or(0)),
            result.bound.any() ? verdict : "-",
        });
    }
    return table;
}

std::string describe_knee(const Result& result) {
    if (!result.bound.any() || result.points.empty()) {
        return "";
    }
    const Knee knee = knee_of(result.points);
    if (!knee.point) {
        return fmt::format("There is no knee: even {}.",
                           describe_failure(result.points[*knee.breaking_point], result.bound));
    }
    const Point& best = result.points[*knee.point];
    const std::string tokens = format_figure(best.output_throughput);
    if (best.request_rate == kUnpaced) {
        return fmt::format("The bound of {} holds with no pacing, at {} output tokens/s.",
                           result.bound.describe(), tokens);
    }
    if (!knee.breaking_point) {
        return fmt::format(
            "The bound of {} never broke, so the knee may be beyond {} requests/s and {} output "
            "tokens/s.",
            result.bound.describe(), rate_text(best.request_rate), tokens);
    }
    return fmt::format("The knee is at {} requests/s and {} output tokens/s: {}.",
                       rate_text(best.request_rate), tokens,
                       describe_failure(result.points[*knee.breaking_point], result.bound));
}

std::optional<std::string> short_run_caveat(const Result& result) {
    const Knee knee = knee_of(result.points);
    if (!result.bound.any() || !knee.breaking_point) {
        return std::nullopt;
    }
    // An overloaded server's own latency would make any run look short.
    const Point& behind = result.points[*knee.breaking_point];
    const Point& yardstick = knee.point ? result.points[*knee.point] : behind;
    if (!behind.meets_bound || !is_short_run(behind.arrival_seconds, yardstick.e2e_latency_ms)) {
        return std::nullopt;
    }
    return "The runs are short beside a request's latency, so the server may keep up with more; "
           "raise --duration or --num-prompts, or leave them out";
}

std::vector<std::string> ramp_warnings(const Result& result) {
    std::vector<std::string> warnings;
    if (!result.complete) {
        warnings.emplace_back("The run was stopped before its end");
    }
    if (const std::optional<std::size_t> index = operating_point(result)) {
        if (const auto caveat = result.prompts.caveat(result.points[*index].accept_length)) {
            warnings.push_back(*caveat);
        }
    }
    if (const auto caveat = short_run_caveat(result)) {
        warnings.push_back(*caveat);
    }
    for (const Point& point : result.points) {
        for (const std::string& warning : point.warnings) {
            warnings.push_back(
                fmt::format("At {} requests/s: {}", rate_text(point.request_rate), warning));
        }
    }
    return warnings;
}

}  // namespace halfbyte::bench
