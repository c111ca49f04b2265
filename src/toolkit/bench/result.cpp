#include "toolkit/bench/result.h"

#include <cmath>

#include "base/json_fields.h"
#include "base/result_file.h"
#include "toolkit/bench/knee.h"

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
    json["keeps_up"] = point.keeps_up;
    json["warnings"] = point.warnings;
    return json;
}

Point parse_point(const Json& json) {
    Point point;
    point.request_rate = nullable_field<double>(json, "request_rate").value_or(kUnpaced);
    point.completed = field<int>(json, "completed");
    point.failures = field<std::map<std::string, int>>(json, "failures");
    point.total_input_tokens = field<std::int64_t>(json, "total_input_tokens");
    point.total_output_tokens = field<std::int64_t>(json, "total_output_tokens");
    for (const auto& [name, figure] : kPointFigures) {
        point.*figure = field<double>(json, name);
    }
    for (const auto& [name, spread] : kPointSpreads) {
        for (const auto& [prefix, figure] : kSpreadFigures) {
            point.*spread.*figure = field<double>(json, std::string(prefix) + name);
        }
    }
    point.cache_hit_rate = nullable_field<double>(json, "cache_hit_rate");
    point.accept_length = nullable_field<double>(json, "accept_length");
    point.meets_bound = nullable_field<bool>(json, "meets_bound").value_or(true);
    point.keeps_up = is_keeping_up(point.request_throughput, point.request_rate);
    point.warnings = field<std::vector<std::string>>(json, "warnings");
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
    Json json = new_result(kBenchFormat);
    json["label"] = result.label;
    json["model"] = result.model;
    json["url"] = result.url;
    json["date"] = result.date;
    json["hardware"] = result.hardware;
    json["gpus"] = or_null(result.gpus);
    json["workload"] = result.workload;
    result.prompts.write(json);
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
    result.label = field<std::string>(json, "label");
    result.model = field<std::string>(json, "model");
    result.url = field<std::string>(json, "url");
    result.date = field<std::string>(json, "date");
    result.hardware = field<std::string>(json, "hardware");
    result.gpus = nullable_field<int>(json, "gpus");
    result.workload = field<std::string>(json, "workload");
    result.prompts = PromptSource::read(json);
    result.max_concurrency = nullable_field<int>(json, "max_concurrency");
    result.bound.max_ttft = nullable_field<double>(json, "max_ttft");
    result.bound.min_tokens_per_second = nullable_field<double>(json, "min_tokens_per_second");
    result.complete = field<bool>(json, "complete");
    for (const Json& point : field<std::vector<Json>>(json, "points")) {
        result.points.push_back(parse_point(point));
    }
    return result;
}

}  // namespace halfbyte::bench
