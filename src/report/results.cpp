#include "report/results.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/user_files.h"
#include "bench/knee.h"
#include "bench/ramp.h"

namespace halfbyte::report {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEvalFormat = "halfbyte-eval";
constexpr const char* kPlanFormat = "halfbyte-plan";

/// For a field that may be absent or null.
template <class Value>
Value value_or(const Json& json, const char* key, const Value& fallback) {
    return json.contains(key) && !json[key].is_null() ? json[key].get<Value>() : fallback;
}

std::string text_at(const Json& json, const char* key) {
    return value_or<std::string>(json, key, "");
}

eval::Estimate estimate_at(const Json& json, const std::string& key) {
    const Json& estimate = json.at(key);
    return {estimate.at("value"), estimate.at("low"), estimate.at("high")};
}

System measured_system(const Json& json, const std::string& name) {
    const bench::Result ramp = bench::parse_result(json);
    System system = {
        .name = ramp.label.empty() ? name : ramp.label,
        .model = ramp.model,
        .workload = ramp.workload,
        .hardware = ramp.hardware,
        .gpus = ramp.gpus,
        .ramp = ramp,
    };
    const std::optional<std::size_t> index = bench::operating_point(ramp);
    if (!index) {
        system.basis =
            ramp.bound.any() ? "no rate meets " + ramp.bound.describe() : "no request was served";
        return system;
    }

    const bench::Point& point = ramp.points[*index];
    system.output_throughput = point.output_throughput;
    system.request_throughput = point.request_throughput;
    system.basis = fmt::format("that of {}, at {} requests/s",
                               ramp.bound.any() ? "the knee" : "the fastest point",
                               bench::rate_text(point.request_rate));
    system.warnings = point.warnings;
    if (!ramp.bound.any()) {
        system.warnings.emplace_back("It was measured with no bound on latency");
    } else if (!bench::knee_of(ramp.points).breaking_point) {
        system.warnings.emplace_back("Its bound never broke, so it may be able to do more");
    }
    return system;
}

Layout parse_layout(const Json& json) {
    Layout layout = {.name = json.at("name"), .fits = json.at("fits")};
    layout.why_not = text_at(json, "why_not");
    if (!layout.fits) {
        return layout;
    }
    layout.draft_depth = value_or(json, "draft_depth", 0);
    layout.weight_bytes_per_rank = value_or(json, "weight_bytes_per_rank", 0.0);
    layout.kv_capacity_tokens = value_or(json, "kv_capacity_tokens", 0.0);
    layout.request_rate = value_or(json, "request_rate", 0.0);
    layout.output_throughput = value_or(json, "output_throughput", 0.0);
    layout.median_tpot_ms = value_or(json, "median_tpot_ms", 0.0);
    layout.p95_ttft_ms = value_or(json, "p95_ttft_ms", 0.0);
    layout.single_stream_tokens_per_second = value_or(json, "single_stream_tokens_per_second", 0.0);
    if (const double usd = value_or(json, "usd_per_million_output_tokens", 0.0); usd > 0) {
        layout.usd_per_million_output_tokens = usd;
    }
    layout.limited_by = text_at(json, "limited_by");
    layout.serve_command = text_at(json, "serve_command");
    return layout;
}

System planned_system(const Json& json, const std::string& name) {
    System system = {
        .name = name,
        .model = json.at("model"),
        .workload = json.at("workload"),
        .hardware = json.at("hardware"),
        .gpus = json.at("gpus").get<int>(),
        .simulated = true,
        .basis = "no layout fits and meets the bound",
    };
    for (const Json& layout : json.at("layouts")) {
        system.layouts.push_back(parse_layout(layout));
    }
    const auto best = std::ranges::find_if(
        system.layouts, [](const Layout& layout) { return layout.output_throughput > 0; });
    if (best == system.layouts.end()) {
        return system;
    }
    system.output_throughput = best->output_throughput;
    system.request_throughput = best->request_rate;
    system.basis = "that of the layout " + best->name;
    if (best->usd_per_million_output_tokens) {
        bench::Rental rental = {.gpus = *system.gpus};
        rental.usd_per_gpu_hour =
            rental.break_even_price(best->output_throughput, *best->usd_per_million_output_tokens);
        system.pricing = {.rental = rental, .source = "given to `plan`"};

        const std::optional<bench::Price> listed = bench::built_in_price(system.hardware);
        if (listed && std::abs(listed->usd_per_gpu_hour - rental.usd_per_gpu_hour) < 0.005) {
            system.pricing.reset();  // so that it is priced again, with its source
        }
    }
    return system;
}

System priced_system(const Json& json) {
    return {
        .name = json.at("name"),
        .model = text_at(json, "model"),
        .workload = text_at(json, "workload"),
        .hardware = text_at(json, "hardware"),
        .gpus = json.at("gpus").get<int>(),
        .simulated = json.at("simulated"),
        .output_throughput = json.at("output_throughput"),
        .request_throughput = value_or(json, "request_throughput", 0.0),
        .basis = json.at("basis"),
        .warnings = json.at("warnings").get<std::vector<std::string>>(),
        .pricing = Pricing{{json.at("gpus"), json.at("price_per_gpu_hour"), json.at("utilization")},
                           json.at("price_source"),
                           text_at(json, "price_date")},
    };
}

void add_comparison(const Json& json, Results& results) {
    const std::string models =
        fmt::format("{} against {}", text_at(json.at("candidate").at(0), "model"),
                    text_at(json.at("baseline").at(0), "model"));
    for (const Json& row : json.at("rows")) {
        const std::string domain = text_at(row, "domain");
        Difference difference = {
            .models = models,
            .task = text_at(row, "task") + (domain.empty() ? "" : " " + domain),
            .metric = row.at("metric"),
            .questions = row.at("questions"),
            .baseline = estimate_at(row, "baseline"),
            .candidate = estimate_at(row, "candidate"),
            .difference = estimate_at(row, "difference"),
            .margin = json.at("margin"),
        };
        for (const Json& judged : json.at("verdicts")) {
            if (judged.at("task") == row.at("task") && judged.at("metric") == row.at("metric") &&
                text_at(judged, "domain") == domain) {
                difference.verdict = judged.at("verdict");
                std::ranges::replace(difference.verdict, '_', ' ');
            }
        }
        results.differences.push_back(std::move(difference));
    }
    for (const Json& warning : json.at("warnings")) {
        results.accuracy_warnings.push_back(warning);
    }
}

void add_eval(const Json& json, const std::string& name, Results& results) {
    const std::string task = json.at("task");
    if (task == "compare") {
        add_comparison(json, results);
    } else if (task == "kl") {
        results.divergences.push_back({json.at("baseline"), json.at("candidate"), json.at("tokens"),
                                       estimate_at(json, "mean_kl"),
                                       estimate_at(json, "top1_agreement"),
                                       estimate_at(json, "perplexity_ratio")});
    } else {
        const Json& summary = json.at("summary");
        for (const std::string metric : json.at("metrics")) {
            results.accuracies.push_back({name, json.at("model"), task, metric,
                                          summary.at("questions"), summary.at("truncated"),
                                          summary.at("failed"),
                                          estimate_at(summary.at("accuracy"), metric)});
        }
    }
}

struct ResultFile {
    fs::path path;
    bool named = true;  // by the user, and not just found in a folder
};

std::vector<ResultFile> list_files(const std::vector<std::string>& paths) {
    std::vector<ResultFile> files;
    for (const std::string& path : paths) {
        if (std::error_code ignored; !fs::is_directory(path, ignored)) {
            files.push_back({path});
            continue;
        }
        std::set<fs::path> found;
        for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
            if (entry.is_regular_file() && entry.path().extension() == ".json") {
                found.insert(entry.path());
            }
        }
        if (found.empty()) {
            fail("{}: holds no .json file", path);
        }
        for (const fs::path& file : found) {
            files.push_back({file, false});
        }
    }
    return files;
}

/// The file's name, with its folder if another file has the same.
std::string name_of_file(const fs::path& path, const std::vector<ResultFile>& files) {
    const auto same_name = [&](const ResultFile& file) { return file.path.stem() == path.stem(); };
    return std::ranges::count_if(files, same_name) > 1 ? path.parent_path().filename() / path.stem()
                                                       : path.stem();
}

/// False if it is not one of our results.
bool add_result(const Json& json, const std::string& name, Results& results,
                std::vector<System>& priced) {
    const Json format = json.contains("format") ? json["format"] : Json();
    if (format != bench::kResultFormat && format != kPlanFormat && format != kEvalFormat &&
        format != kCostFormat) {
        return false;
    }
    if (!json.contains("version") || json["version"] != 1) {
        fail("its \"version\" is not the number 1, the only one that this halfbyte reads");
    }
    if (format == bench::kResultFormat) {
        results.systems.push_back(measured_system(json, name));
    } else if (format == kPlanFormat) {
        results.systems.push_back(planned_system(json, name));
    } else if (format == kEvalFormat) {
        add_eval(json, name, results);
    } else {
        for (const Json& system : json.at("systems")) {
            priced.push_back(priced_system(system));
        }
    }
    return true;
}

void merge_prices(std::vector<System> priced, std::vector<System>& systems) {
    for (System& system : priced) {
        const auto original = std::ranges::find_if(systems, [&](const System& other) {
            return (other.ramp || !other.layouts.empty()) && other.workload == system.workload &&
                   other.output_throughput == system.output_throughput;
        });
        if (original == systems.end()) {
            systems.push_back(std::move(system));
        } else {
            original->gpus = system.gpus;
            original->hardware = system.hardware;
            original->pricing = system.pricing;
        }
    }
}

}  // namespace

Results read_results(const std::vector<std::string>& paths) {
    Results results;
    std::vector<System> priced;
    const std::vector<ResultFile> files = list_files(paths);
    for (const auto& [path, named] : files) {
        const Json json = read_user_json(path);
        try {
            if (add_result(json, name_of_file(path, files), results, priced)) {
                continue;
            }
            if (named) {
                fail("is not a result of halfbyte's bench, plan, eval or cost");
            }
            log_info("{}: passed over, as it is not a result", path.string());
        } catch (const Json::exception& error) {
            const std::string_view reason = error.what();
            fail("{}: is not a whole result: {}", path.string(),
                 reason.substr(reason.find("] ") + 2));
        } catch (const Error& error) {
            fail("{}: {}", path.string(), error.what());
        }
    }
    merge_prices(std::move(priced), results.systems);
    return results;
}

}  // namespace halfbyte::report
