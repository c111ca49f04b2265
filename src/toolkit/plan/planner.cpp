#include "toolkit/plan/planner.h"

#include <algorithm>
#include <cmath>

#include "base/format_bytes.h"
#include "model/kv_cache.h"
#include "toolkit/plan/deployment.h"
#include "toolkit/plan/simulation.h"
#include "toolkit/plan/steady_state.h"

namespace halfbyte::plan {
namespace {

struct Candidate {
    Deployment deployment;
    SteadyState steady;
};

/// A point at the knee, and what keeps it from being higher.
struct Reach {
    bench::Point point;
    double request_rate = 0;
    std::string_view limited_by;
};

bool is_closed_loop(const bench::Workload& workload) {
    const bench::WorkloadOptions& options = workload.options();
    return options.max_concurrency &&
           (options.request_rates.empty() || std::isinf(options.request_rates.back()));
}

std::string_view broken_bound(const bench::Point& point, const bench::Bound& bound) {
    const bool late = bound.max_ttft && point.ttft_ms.p95 > 1000 * *bound.max_ttft;
    return late || !bound.min_tokens_per_second ? "the time to first token" : "the speed of a user";
}

/// Nothing if it cannot beat the rate `to_beat`.
std::optional<Reach> reach_of(const Candidate& candidate, const bench::Workload& workload,
                              const Question& question, double to_beat) {
    const auto measure = [&](double rate) {
        return simulate(candidate.deployment, workload, rate, question.bound);
    };
    if (is_closed_loop(workload)) {
        const bench::Point point = measure(bench::kUnpaced);
        return point.meets_bound ? Reach{point, point.request_throughput, "--max-concurrency"}
                                 : Reach{point, 0, broken_bound(point, question.bound)};
    }

    const std::vector<double>& asked = workload.options().request_rates;
    const bool capped = !asked.empty() && asked.back() < candidate.steady.request_rate;
    const double most = capped ? asked.back() : candidate.steady.request_rate;
    const double worth_trying = to_beat * (1 + question.search.precision);
    if (most < worth_trying) {
        return std::nullopt;
    }

    std::vector<bench::Point> points = {measure(to_beat > 0 ? worth_trying : most)};
    if (to_beat > 0 && !points.back().meets_bound) {
        return std::nullopt;
    }
    if (to_beat > 0) {
        points.push_back(measure(most));
    }
    if (points.back().meets_bound) {
        return Reach{points.back(), most, capped ? "--request-rate" : candidate.steady.limited_by};
    }

    std::vector<double> rates(points.size());
    std::ranges::transform(points, rates.begin(), &bench::Point::request_rate);
    points = bench::search_knee(rates, question.search, [&](double rate) {
        const auto known = std::ranges::find(points, rate, &bench::Point::request_rate);
        return known != points.end() ? *known : measure(rate);
    });
    const bench::Knee knee = bench::knee_of(points);
    const bench::Point& broken = points[*knee.breaking_point];
    return Reach{knee.point ? points[*knee.point] : broken,
                 knee.point ? points[*knee.point].request_rate : 0,
                 broken_bound(broken, question.bound)};
}

/// Fails if a GPU's kernels cannot take the model, as a server's start does.
std::unique_ptr<DryRun> start_dry_run(const ModelConfig& config, const Checkpoint& checkpoint,
                                      Backend& device, const SizingOptions& sizing,
                                      const Layout& layout, const Hardware& hardware) {
    if (!hardware.gpus) {
        return std::make_unique<DryRun>(config, checkpoint, device, sizing, layout);
    }
    auto dry_run = std::make_unique<GpuDryRun>(config, checkpoint, *hardware.gpus, sizing, layout);
    dry_run->step({});
    return dry_run;
}

/// Sizes the windows and the states as a server does, which may lower the number of requests.
Capacity with_side_caches(Capacity capacity, SizingOptions sizing, const CacheNeeds& needs,
                          double free_bytes) {
    if (capacity.groups.empty() || free_bytes <= 0) {
        return capacity;
    }
    sizing.memory_fraction = 1;
    const auto bytes = static_cast<std::size_t>(free_bytes);
    return fit_to_memory(fit_requests(capacity, sizing, needs, bytes), sizing, needs, bytes);
}

/// One for each draft depth, the most promising first.
std::vector<Candidate> candidates_of(Deployment deployment, const SizingOptions& sizing,
                                     const ModelConfig& config, const Demand& demand,
                                     const bench::Workload& workload, const Question& question) {
    const int deepest = question.uses_mtp ? question.draft_depth.value_or(kMaxDrafts) : 0;

    std::vector<Candidate> candidates;
    for (int depth = std::min(deepest, question.draft_depth.value_or(0)); depth <= deepest;
         ++depth) {
        SizingOptions at_depth = sizing;
        at_depth.speculation = {depth > 0 ? DraftMethod::mtp : DraftMethod::none, depth};
        deployment.scheduler.speculation = largest_capacity(config, at_depth).speculation;
        candidates.push_back(
            {deployment, fastest_steady_state(deployment, demand, question.bound,
                                              workload.options().max_concurrency)});
    }
    std::ranges::stable_sort(candidates, std::greater{},
                             [](const Candidate& one) { return one.steady.request_rate; });
    return candidates;
}

}  // namespace

std::vector<Layout> layouts_for(int gpus, const ModelConfig& config) {
    std::vector<Layout> layouts;
    const auto add = [&](Layout layout) {
        for (; layout.ep <= (config.moe ? layout.tp : 1); ++layout.ep) {
            if (layout.tp % layout.ep == 0) {
                layouts.push_back(layout);
            }
        }
    };
    for (int dp = 1; dp <= gpus; ++dp) {
        if (gpus % dp == 0 && gpus / dp <= kMaxGroupSize) {
            add({.tp = gpus / dp, .dp = dp});
        }
        if (gpus % dp == 0 && dp > 1 && gpus <= kMaxGroupSize) {
            add({.tp = gpus, .dp = dp, .dp_attention = true});
        }
    }
    return layouts;
}

Forecast forecast(const Layout& layout, const ModelConfig& config, const Checkpoint& checkpoint,
                  Backend& device, const bench::Workload& workload, const Question& question) {
    Forecast result = {layout, layout_problem(config, layout, question.uses_mtp).value_or("")};
    if (!result.why_not.empty()) {
        return result;
    }

    // The sizes of one attention group, with room for the deepest drafts.
    SizingOptions sizing = question.sizing;
    sizing.speculation =
        question.uses_mtp ? Speculation{DraftMethod::mtp, kMaxDrafts} : Speculation{};
    Capacity capacity = largest_capacity(config, sizing, layout.attention_groups());
    sizing.chunk_size = capacity.chunk_size;
    sizing.max_running = capacity.max_running;

    const double usable = question.hardware.memory_bytes * question.memory_fraction;
    std::unique_ptr<DryRun> dry_run;
    RankMemory budget;
    CacheNeeds needs;
    try {
        dry_run = start_dry_run(config, checkpoint, device, sizing, layout, question.hardware);
        budget = dry_run->budget();
        needs = cache_needs(with_local_heads(config, {layout}),
                            cache_settings(capacity, budget.cache_format));
        capacity =
            with_side_caches(capacity, sizing, needs, usable - budget.weights - budget.scratch);
    } catch (const Error& error) {
        result.why_not = error.what();
        return result;
    }
    sizing.max_running = capacity.max_running;

    const std::size_t side_bytes = side_cache_bytes(capacity, needs);
    const double token_bytes = needs.token_bytes;
    const double slots = (usable - budget.weights - budget.scratch - side_bytes) / token_bytes;
    const int pages = std::clamp<double>(slots / capacity.page_size, 0, capacity.pages);
    result.weight_bytes_per_rank = budget.weights;
    if (pages * capacity.page_size < workload.longest_request()) {
        result.why_not = fmt::format(
            "a rank needs {} for weights, {} for scratch{} and {} for one request's cache, but has "
            "{}",
            format_bytes(budget.weights), format_bytes(budget.scratch),
            side_bytes > 0 ? fmt::format(", {} for windows and states", format_bytes(side_bytes))
                           : "",
            format_bytes(workload.longest_request() * token_bytes), format_bytes(usable));
        return result;
    }
    result.side_cache_bytes_per_rank = side_bytes;
    result.max_running = capacity.max_running * layout.dp;
    result.kv_capacity_tokens = std::int64_t{pages} * capacity.page_size * layout.dp;

    const StepCosts costs(*dry_run, config, layout, sizing, question.hardware);
    result.launches_per_pass = costs.launches_per_pass();
    const Demand demand = Demand::of(workload);
    const Deployment deployment = {.layout = layout,
                                   .costs = &costs,
                                   .scheduler = {.page_size = capacity.page_size,
                                                 .pages = pages,
                                                 .max_running = capacity.max_running,
                                                 .chunk_size = capacity.chunk_size,
                                                 .groups = capacity.groups},
                                   .acceptance = Acceptance::from_length(question.accept_length),
                                   .vocab_size = config.vocab_size};

    const std::vector<Candidate> candidates =
        candidates_of(deployment, sizing, config, demand, workload, question);
    for (const Candidate& candidate : candidates) {
        result.single_stream_speed =
            std::max(result.single_stream_speed, single_stream_speed(candidate.deployment, demand));
    }

    // The less promising depths are tried for as long as each is better than the last.
    for (const Candidate& candidate : candidates) {
        const std::optional<Reach> reach =
            reach_of(candidate, workload, question, result.request_rate);
        if (!reach || (reach->request_rate <= result.request_rate && !result.limited_by.empty())) {
            break;
        }
        result.draft_depth = candidate.deployment.depth();
        result.request_rate = reach->request_rate;
        result.output_throughput = reach->request_rate * demand.output;
        result.median_tpot_ms = reach->point.tpot_ms.median;
        result.p95_ttft_ms = reach->point.ttft_ms.p95;
        result.limited_by = reach->limited_by;
    }
    return result;
}

void rank_forecasts(std::vector<Forecast>& forecasts) {
    std::ranges::stable_sort(forecasts, std::greater{}, [](const Forecast& one) {
        return std::tuple(one.why_not.empty(), one.output_throughput, -one.median_tpot_ms);
    });
}

}  // namespace halfbyte::plan
