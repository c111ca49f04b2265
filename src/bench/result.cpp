#include "bench/result.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "base/output_file.h"
#include "bench/knee.h"

namespace halfbyte::bench {
namespace {

// The fields that are written and read as they are.

constexpr std::pair<const char*, double Point::*> kPointFigures[] = {
    {"duration", &Point::duration},
    {"arrival_seconds", &Point::arrival_seconds},
    {"request_throughput", &Point::request_throughput},
    {"output_throughput", &Point::output_throughput},
    {"request_goodput", &Point::request_goodput},
    {"output_goodput", &Point::output_goodput},
    {"concurrency", &Point::concurrency},
};

constexpr std::pair<const char*, Spread Point::*> kPointSpreads[] = {
    {"ttft_ms", &Point::ttft_ms},
    {"tpot_ms", &Point::tpot_ms},
    {"itl_ms", &Point::itl_ms},
    {"e2e_latency_ms", &Point::e2e_latency_ms},
};

constexpr std::pair<const char*, double Spread::*> kSpreadFigures[] = {
    {"mean_", &Spread::mean},
    {"median_", &Spread::median},
    {"p95_", &Spread::p95},
    {"p99_", &Spread::p99},
};

template <class Value>
Json or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json();
}

template <class Value>
std::optional<Value> unless_null(const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(json.get<Value>());
}

Json point_json(const Point& point, const Bound& bound) {
    Json json;
    json["request_rate"] = std::isfinite(point.request_rate) ? Json(point.request_rate) : Json();
    json["completed"] = point.completed;
    json["failed"] = point.failed();
    json["failures"] = point.failures;
    json["total_input_tokens"] = point.total_input_tokens;
    json["total_output_tokens"] = point.total_output_tokens;
    for (const auto& [name, figure] : kPointFigures) {
        json[name] = point.*figure;
    }
    const double input_throughput = static_cast<double>(point.total_input_tokens) / point.duration;
    json["input_throughput"] = input_throughput;
    json["total_throughput"] = input_throughput + point.output_throughput;

    for (const auto& [name, spread] : kPointSpreads) {
        for (const auto& [prefix, figure] : kSpreadFigures) {
            json[std::string(prefix) + name] = point.*spread.*figure;
        }
    }
    json["tokens_per_second_per_user"] = point.tokens_per_second_per_user();
    json["cache_hit_rate"] = or_null(point.cache_hit_rate);
    json["accept_length"] = or_null(point.accept_length);
    json["meets_bound"] = bound.any() ? Json(point.meets_bound) : Json();
    json["warnings"] = point.warnings;
    return json;
}

Point parse_point(const Json& json) {
    Point point;
    point.request_rate = unless_null<double>(json.at("request_rate")).value_or(kUnpaced);
    json.at("completed").get_to(point.completed);
    json.at("failures").get_to(point.failures);
    json.at("total_input_tokens").get_to(point.total_input_tokens);
    json.at("total_output_tokens").get_to(point.total_output_tokens);
    for (const auto& [name, figure] : kPointFigures) {
        json.at(name).get_to(point.*figure);
    }
    for (const auto& [name, spread] : kPointSpreads) {
        for (const auto& [prefix, figure] : kSpreadFigures) {
            json.at(std::string(prefix) + name).get_to(point.*spread.*figure);
        }
    }
    point.cache_hit_rate = unless_null<double>(json.at("cache_hit_rate"));
    point.accept_length = unless_null<double>(json.at("accept_length"));
    point.meets_bound = unless_null<bool>(json.at("meets_bound")).value_or(true);
    json.at("warnings").get_to(point.warnings);
    return point;
}

Json settings_json(const WorkloadOptions& workload) {
    Json json;
    json["input_len"] = or_null(workload.input_len);
    json["output_len"] = or_null(workload.output_len);
    json["cache_hit_rate"] = or_null(workload.cache_hit_rate);
    json["num_prefixes"] = workload.prefixes;
    json["turns"] = or_null(workload.turns);
    json["turn_len"] = or_null(workload.turn_len);
    json["think_time"] = or_null(workload.think_time);
    json["trace"] = workload.trace.empty() ? Json() : Json(workload.trace);
    json["scale"] = workload.scale;
    json["arrivals"] = workload.arrivals == Arrivals::even ? "even" : "poisson";
    json["num_prompts"] = or_null(workload.num_prompts);
    json["duration"] = or_null(workload.duration);
    json["seed"] = workload.seed;
    return json;
}

Json knee_json(const Result& result) {
    const Knee knee = knee_of(result.points);
    if (!result.bound.any() || !knee.point) {
        return nullptr;
    }
    Json json = point_json(result.points[*knee.point], result.bound);
    json["bound_broken"] = knee.breaking_point.has_value();
    return json;
}

}  // namespace

void write_result(const std::filesystem::path& path, const Result& result,
                  const WorkloadOptions& workload) {
    Json json;
    json["format"] = kResultFormat;
    json["version"] = kResultVersion;
    json["label"] = result.label;
    json["model"] = result.model;
    json["url"] = result.url;
    json["date"] = result.date;
    json["hardware"] = result.hardware;
    json["gpus"] = or_null(result.gpus);
    json["workload"] = result.workload;
    json["settings"] = settings_json(workload);
    json["max_concurrency"] = or_null(result.max_concurrency);
    json["max_ttft"] = or_null(result.bound.max_ttft);
    json["min_tokens_per_second"] = or_null(result.bound.min_tokens_per_second);
    json["complete"] = result.complete;
    json["points"] = Json::array();
    for (const Point& point : result.points) {
        json["points"].push_back(point_json(point, result.bound));
    }
    json["knee"] = knee_json(result);
    write_json_file(path, json);
}

Result parse_result(const Json& json) {
    Result result;
    json.at("label").get_to(result.label);
    json.at("model").get_to(result.model);
    json.at("url").get_to(result.url);
    json.at("date").get_to(result.date);
    json.at("hardware").get_to(result.hardware);
    result.gpus = unless_null<int>(json.at("gpus"));
    json.at("workload").get_to(result.workload);
    result.max_concurrency = unless_null<int>(json.at("max_concurrency"));
    result.bound.max_ttft = unless_null<double>(json.at("max_ttft"));
    result.bound.min_tokens_per_second = unless_null<double>(json.at("min_tokens_per_second"));
    json.at("complete").get_to(result.complete);
    for (const Json& point : json.at("points")) {
        result.points.push_back(parse_point(point));
    }
    return result;
}

}  // namespace halfbyte::bench
