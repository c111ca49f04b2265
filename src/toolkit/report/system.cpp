#include "toolkit/report/system.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/json_fields.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/ramp_report.h"

namespace halfbyte::report {
namespace {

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

PlannedLayout parse_layout(const Json& json) {
    const auto figure = [&](const char* name) { return field_or<double>(json, name); };
    return {
        .name = field<std::string>(json, "name"),
        .fits = field<bool>(json, "fits"),
        .why_not = field_or<std::string>(json, "why_not"),
        .draft_depth = field_or<int>(json, "draft_depth"),
        .weight_bytes_per_rank = figure("weight_bytes_per_rank"),
        .kv_capacity_tokens = figure("kv_capacity_tokens"),
        .request_rate = figure("request_rate"),
        .output_throughput = figure("output_throughput"),
        .tokens_per_second_per_user =
            figure("median_tpot_ms") > 0 ? 1000 / figure("median_tpot_ms") : 0,
        .p95_ttft_ms = figure("p95_ttft_ms"),
        .single_stream_tokens_per_second = figure("single_stream_tokens_per_second"),
        .usd_per_million_output_tokens = figure("usd_per_million_output_tokens"),
        .limited_by = field_or<std::string>(json, "limited_by"),
        .serve_command = field_or<std::string>(json, "serve_command"),
    };
}

Pricing planned_pricing(const Json& plan, const PlannedLayout& best) {
    Rental rental = {field<int>(plan, "gpus"), field<double>(plan, "price_per_gpu_hour")};

    // Where the file does not state the utilization, its cost implies it.
    rental.utilization = field_or(
        plan, "utilization",
        rental.usd_per_million(best.output_throughput) / best.usd_per_million_output_tokens);

    const std::optional<Price> listed = built_in_price(field<std::string>(plan, "hardware"));
    if (listed && listed->usd_per_gpu_hour == rental.usd_per_gpu_hour &&
        field<std::string>(plan, "price_source").starts_with(listed->source)) {
        return {rental, std::string(listed->source), std::string(listed->date)};
    }
    return {rental, "given to `plan`"};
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

}  // namespace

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

System planned_system(const Json& json, const std::string& name) {
    System system = {
        .name = name,
        .model = field<std::string>(json, "model"),
        .workload = field<std::string>(json, "workload"),
        .hardware = field<std::string>(json, "hardware"),
        .gpus = field<int>(json, "gpus"),
        .simulated = true,
        .basis = "no layout fits and meets the bound",
    };
    for (const Json& layout : field<std::vector<Json>>(json, "layouts")) {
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
    const Rental rental = {field<int>(json, "gpus"), field<double>(json, "price_per_gpu_hour"),
                           field<double>(json, "utilization")};
    const bool measured = !field<bool>(json, "simulated") && !member(json, "workload").is_null();
    System system = {
        .name = field<std::string>(json, "name"),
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
        .basis = field<std::string>(json, "basis"),
        .warnings = field<std::vector<std::string>>(json, "warnings"),
        .pricing = Pricing{rental, field<std::string>(json, "price_source"),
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

}  // namespace halfbyte::report
