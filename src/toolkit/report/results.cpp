#include "toolkit/report/results.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/log.h"
#include "base/result_file.h"
#include "base/user_files.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/ramp.h"
#include "toolkit/eval/compare.h"
#include "toolkit/eval/result_file.h"
#include "toolkit/report/device_results.h"

namespace halfbyte::report {
namespace {

namespace fs = std::filesystem;

using eval::Estimate;
using List = std::vector<Json>;

std::string text_at(const Json& json, const char* name) {
    return field<std::string>(json, name);
}

/// Whether the client, and not the server, may be why the speed at `point` is no higher.
bool is_held_back_by_client(const bench::Result& ramp, const bench::Point& point) {
    const bool at_its_limit = point.request_rate == bench::kUnpaced || !point.keeps_up;
    if (at_its_limit) {
        return bench::blames_client(point.warnings);
    }
    const std::optional<std::size_t> next = bench::knee_of(ramp.points).breaking_point;
    return next && bench::blames_client(ramp.points[*next].warnings);
}

std::string doubt_about(const System& system, bool held_back_by_client) {
    if (system.prompts && system.prompts->caveat(system.accept_length)) {
        return "the server drafted on random prompts, unlike on real text; give bench a --dataset";
    }
    return held_back_by_client ? "the client set the speed; run bench on cores of its own" : "";
}

System measured_system(const Json& json, const std::string& name) {
    const bench::Result ramp = bench::parse_result(json);
    System system = {
        .name = ramp.label.empty() ? name : ramp.label,
        .model = ramp.model,
        .workload = ramp.workload,
        .prompts = ramp.prompts,
        .hardware = ramp.hardware,
        .gpus = ramp.gpus,
        .ramp = ramp,
    };
    const std::optional<std::size_t> index = bench::operating_point(ramp);
    if (!index) {
        system.basis = ramp.bound.any()
                           ? "no rate that the server keeps up with meets " + ramp.bound.describe()
                           : "no request was served";
        return system;
    }

    const bench::Point& point = ramp.points[*index];
    system.output_throughput = point.output_throughput;
    system.request_throughput = point.request_throughput;
    system.basis = fmt::format("that of {}, at {} requests/s",
                               ramp.bound.any() ? "the knee" : "the fastest point",
                               point.keeps_up ? bench::rate_text(point.request_rate)
                                              : format_figure(point.request_throughput));
    system.accept_length = point.accept_length;
    system.warnings = point.warnings;
    system.doubt = doubt_about(system, is_held_back_by_client(ramp, point));
    if (const auto caveat = bench::short_run_caveat(ramp)) {
        system.warnings.push_back(*caveat);
    }
    if (!ramp.complete) {
        system.warnings.emplace_back("Its run was stopped before its end");
    }
    if (!ramp.bound.any()) {
        system.warnings.emplace_back("It was measured with no bound on latency");
    } else if (!bench::knee_of(ramp.points).breaking_point) {
        system.warnings.emplace_back("Its bound never broke, so it may be able to do more");
    }
    return system;
}

PlannedLayout parse_layout(const Json& json) {
    const auto figure = [&](const char* name) { return field_or<double>(json, name); };
    return {
        .name = text_at(json, "name"),
        .fits = field<bool>(json, "fits"),
        .why_not = field_or<std::string>(json, "why_not"),
        .draft_depth = field_or<int>(json, "draft_depth"),
        .weight_bytes_per_rank = figure("weight_bytes_per_rank"),
        .kv_capacity_tokens = figure("kv_capacity_tokens"),
        .request_rate = figure("request_rate"),
        .output_throughput = figure("output_throughput"),
        .median_tpot_ms = figure("median_tpot_ms"),
        .p95_ttft_ms = figure("p95_ttft_ms"),
        .single_stream_tokens_per_second = figure("single_stream_tokens_per_second"),
        .usd_per_million_output_tokens = figure("usd_per_million_output_tokens"),
        .limited_by = field_or<std::string>(json, "limited_by"),
        .serve_command = field_or<std::string>(json, "serve_command"),
    };
}

Pricing planned_pricing(const Json& plan, const PlannedLayout& best) {
    bench::Rental rental = {field<int>(plan, "gpus"), field<double>(plan, "price_per_gpu_hour")};

    // Where the file does not state the utilization, its cost implies it.
    rental.utilization = field_or(
        plan, "utilization",
        rental.usd_per_million(best.output_throughput) / best.usd_per_million_output_tokens);

    const std::optional<bench::Price> listed = bench::built_in_price(text_at(plan, "hardware"));
    if (listed && listed->usd_per_gpu_hour == rental.usd_per_gpu_hour &&
        text_at(plan, "price_source").starts_with(listed->source)) {
        return {rental, std::string(listed->source), std::string(listed->date)};
    }
    return {rental, "given to `plan`"};
}

System planned_system(const Json& json, const std::string& name) {
    System system = {
        .name = name,
        .model = text_at(json, "model"),
        .workload = text_at(json, "workload"),
        .hardware = text_at(json, "hardware"),
        .gpus = field<int>(json, "gpus"),
        .simulated = true,
        .basis = "no layout fits and meets the bound",
    };
    for (const Json& layout : field<List>(json, "layouts")) {
        system.layouts.push_back(parse_layout(layout));
    }
    const auto best = std::ranges::find_if(
        system.layouts, [](const PlannedLayout& layout) { return layout.output_throughput > 0; });
    if (best == system.layouts.end()) {
        return system;
    }
    system.output_throughput = best->output_throughput;
    system.request_throughput = best->request_rate;
    system.basis = "that of the layout " + best->name;
    if (best->usd_per_million_output_tokens > 0) {
        system.pricing = planned_pricing(json, *best);
    }
    return system;
}

System priced_system(const Json& json) {
    const bench::Rental rental = {field<int>(json, "gpus"),
                                  field<double>(json, "price_per_gpu_hour"),
                                  field<double>(json, "utilization")};
    const bool measured = !field<bool>(json, "simulated") && !member(json, "workload").is_null();
    System system = {
        .name = text_at(json, "name"),
        .model = field_or<std::string>(json, "model"),
        .workload = field_or<std::string>(json, "workload"),
        .prompts = measured ? std::optional(bench::PromptSource::read(json)) : std::nullopt,
        .hardware = field_or<std::string>(json, "hardware"),
        .gpus = rental.gpus,
        .simulated = field<bool>(json, "simulated"),
        .output_throughput = field<double>(json, "output_throughput"),
        .request_throughput = field_or<double>(json, "request_throughput"),
        .accept_length = json.contains("accept_length")
                             ? nullable_field<double>(json, "accept_length")
                             : std::nullopt,
        .basis = text_at(json, "basis"),
        .warnings = field<std::vector<std::string>>(json, "warnings"),
        .pricing = Pricing{rental, text_at(json, "price_source"),
                           field_or<std::string>(json, "price_date")},
    };
    if (json.contains("priced_despite")) {
        system.doubt = field_or<std::string>(json, "priced_despite");
        system.price_anyway = !system.doubt.empty();
    } else {  // of release 0.1.0, which priced any speed
        system.doubt = doubt_about(system, bench::blames_client(system.warnings));
    }
    return system;
}

/// Release 0.1.0 gave the rate that was offered, served or not, and kept it only in `basis`.
void withdraw_unserved_rate(System& system) {
    constexpr std::string_view kAt = ", at ";
    const std::size_t at = system.basis.find(kAt);
    if (!system.prompts || at == std::string::npos) {
        return;
    }
    const double offered = std::strtod(system.basis.c_str() + at + kAt.size(), nullptr);
    if (bench::is_keeping_up(system.request_throughput, offered)) {
        return;
    }
    const std::string served = format_figure(system.request_throughput);
    if (system.basis.starts_with("that of the knee")) {
        system.basis = fmt::format("only {} of its knee's {} requests/s were served", served,
                                   bench::rate_text(offered));
        system.output_throughput = 0;
    } else {
        system.basis = fmt::format("that of the fastest point, at {} requests/s", served);
    }
}

std::string model_of_side(const Json& comparison, const char* side) {
    const List files = field<List>(comparison, side);
    return files.empty() ? "" : field_or<std::string>(files.front(), "model");
}

/// Empty if the row was not judged.
std::string verdict_on(const Json& row, const List& verdicts) {
    for (const Json& judged : verdicts) {
        const auto same = [&](const char* name) {
            return member(judged, name) == member(row, name);
        };
        if (same("task") && same("domain") && same("metric")) {
            std::string verdict = text_at(judged, "verdict");
            std::ranges::replace(verdict, '_', ' ');
            return verdict;
        }
    }
    return "";
}

std::vector<eval::ScoreSheet> counts_of_side(const Json& comparison, const char* side,
                                             const std::string& task) {
    std::vector<eval::ScoreSheet> sheets;
    for (const Json& file : field<List>(comparison, side)) {
        if (text_at(file, "task") == task) {
            eval::ScoreSheet& sheet = sheets.emplace_back();
            sheet.answers = field<int>(file, "answers");
            sheet.truncated = field<int>(file, "truncated");
            sheet.failed = field<int>(file, "failed");
        }
    }
    return sheets;
}

/// Release 0.1.0, whose verdicts have no "reason", never asked whether the candidate could fail.
void judge_again(const Json& comparison, Json& judged) {
    if (judged.contains("reason") || text_at(judged, "verdict") == "worse") {
        return;
    }
    const eval::ComparedRow row = {.task = text_at(judged, "task"),
                                   .questions = field<int>(judged, "questions"),
                                   .baseline = field<Estimate>(judged, "baseline"),
                                   .difference = field<Estimate>(judged, "difference")};
    const std::string reason = eval::doubt_from_totals(
        row, counts_of_side(comparison, "baseline", row.task),
        counts_of_side(comparison, "candidate", row.task), field<double>(comparison, "margin"));
    if (!reason.empty()) {
        judged["verdict"] = "inconclusive";
        judged["reason"] = reason;
    }
}

void add_comparison(const Json& json, Results& results) {
    const std::string models =
        model_of_side(json, "candidate") + " against " + model_of_side(json, "baseline");
    List verdicts = field<List>(json, "verdicts");
    for (Json& judged : verdicts) {
        judge_again(json, judged);
        if (const auto reason = field_or<std::string>(judged, "reason"); !reason.empty()) {
            results.accuracy_warnings.push_back(
                fmt::format("{}, on {}: {}", models, text_at(judged, "task"), reason));
        }
    }
    for (const Json& row : field<List>(json, "rows")) {
        const auto domain = field_or<std::string>(row, "domain");
        results.differences.push_back({
            .models = models,
            .task = text_at(row, "task") + (domain.empty() ? "" : " " + domain),
            .metric = text_at(row, "metric"),
            .questions = field<int>(row, "questions"),
            .baseline = field<Estimate>(row, "baseline"),
            .candidate = field<Estimate>(row, "candidate"),
            .difference = field<Estimate>(row, "difference"),
            .margin = field<double>(json, "margin"),
            .verdict = verdict_on(row, verdicts),
        });
    }
    std::ranges::move(field<std::vector<std::string>>(json, "warnings"),
                      std::back_inserter(results.accuracy_warnings));
}

std::string measured_model(const Json& json, const char* name, const char* settings) {
    return eval::with_activations(text_at(json, name), field_or<eval::Settings>(json, settings));
}

void add_eval(const Json& json, const std::string& name, Results& results) {
    const std::string task = text_at(json, "task");
    if (task == "compare") {
        add_comparison(json, results);
    } else if (task == "kl") {
        results.divergences.push_back(
            {text_at(json, "baseline"), measured_model(json, "candidate", "settings"),
             field<std::int64_t>(json, "tokens"), field<Estimate>(json, "mean_kl"),
             field<Estimate>(json, "top1_agreement"), field<Estimate>(json, "perplexity_ratio")});
    } else {
        const Json summary = field<Json>(json, "summary");
        for (const std::string& metric : field<std::vector<std::string>>(json, "metrics")) {
            results.accuracies.push_back({name, measured_model(json, "model", "system"), task,
                                          metric, field<int>(summary, "questions"),
                                          field<int>(summary, "truncated"),
                                          field<int>(summary, "failed"),
                                          field<Estimate>(member(summary, "accuracy"), metric)});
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
        const std::set<fs::path> found = json_files_in(path);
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
    if (is_result(json, kBenchFormat)) {
        results.systems.push_back(measured_system(json, name));
    } else if (is_result(json, kPlanFormat)) {
        results.systems.push_back(planned_system(json, name));
    } else if (is_result(json, kEvalFormat)) {
        add_eval(json, name, results);
    } else if (is_result(json, kCostFormat)) {
        for (const Json& system : field<List>(json, "systems")) {
            priced.push_back(priced_system(system));
        }
    } else {
        return add_device_result(json, name, results.devices);
    }
    return true;
}

/// Any point of a ramp will do, since the one that was priced may no longer count as its knee.
bool is_source_of(const System& priced, const System& other) {
    if (other.workload != priced.workload ||
        other.describe_prompts() != priced.describe_prompts()) {
        return false;
    }
    return other.ramp
               ? std::ranges::count(other.ramp->points, priced.output_throughput,
                                    &bench::Point::output_throughput) > 0
               : !other.layouts.empty() && other.output_throughput == priced.output_throughput;
}

void merge_prices(std::vector<System> priced, std::vector<System>& systems) {
    for (System& system : priced) {
        const auto original = std::ranges::find_if(
            systems, [&](const System& other) { return is_source_of(system, other); });
        if (original == systems.end()) {
            withdraw_unserved_rate(system);
            systems.push_back(std::move(system));
        } else {
            original->gpus = system.gpus;
            original->hardware = system.hardware;
            original->pricing = system.pricing;
            original->price_anyway = system.price_anyway;
        }
    }
}

}  // namespace

Results read_results(const std::vector<std::string>& paths) {
    Results results;
    std::vector<System> priced;
    const std::vector<ResultFile> files = list_files(paths);
    for (const ResultFile& file : files) {
        const Json json = read_user_json(file.path);
        const std::string name = name_of_file(file.path, files);
        if (naming_file(file.path, [&] { return add_result(json, name, results, priced); })) {
            continue;
        }
        if (file.named) {
            fail(
                "{}: is not a result of halfbyte's bench, plan, eval, cost, selftest, profile or "
                "GPU kit",
                file.path.string());
        }
        log_info("{}: passed over, as it is not a result", file.path.string());
    }
    merge_prices(std::move(priced), results.systems);
    return results;
}

}  // namespace halfbyte::report
