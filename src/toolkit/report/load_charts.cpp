#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "toolkit/bench/knee.h"
#include "toolkit/bench/ramp_report.h"
#include "toolkit/report/cells.h"
#include "toolkit/report/compose.h"

namespace halfbyte::report {
namespace {

void add_mark(Plot& plot, const Mark& mark) {
    if (mark.x > 0 && mark.y > 0) {
        plot.series.back().marks.push_back(mark);
    }
}

void add_series(const System& system, int color, Plot& latency, Plot& speed, Plot& cost) {
    for (Plot* plot : {&latency, &speed, &cost}) {
        plot->series.push_back({system.name, color, system.simulated});
    }
    const auto add_marks = [&](double rate, double p95_ttft_ms, double per_user, double throughput,
                               const std::string& note, const std::string& flag) {
        add_mark(latency, {rate, p95_ttft_ms, note, flag});
        add_mark(speed, {rate, per_user, note, flag});
        add_mark(cost, {per_user, system.usd_per_million(throughput), note, flag});
    };

    bool is_best = true;
    for (const PlannedLayout& layout : system.layouts) {
        if (layout.output_throughput > 0) {
            add_marks(layout.request_rate, layout.p95_ttft_ms, layout.tokens_per_second_per_user,
                      layout.output_throughput, layout.name,
                      std::exchange(is_best, false) ? layout.name : "");
        }
    }
    if (!system.ramp) {
        return;
    }

    const bench::Result& ramp = *system.ramp;
    const bench::Knee knee = bench::knee_of(ramp.points);
    for (std::size_t i = 0; i < ramp.points.size(); ++i) {
        const bench::Point& point = ramp.points[i];
        add_marks(std::isfinite(point.request_rate) ? point.request_rate : point.request_throughput,
                  point.ttft_ms.p95, point.tokens_per_second_per_user(),
                  priced_throughput(ramp, point),
                  bench::rate_text(point.request_rate) + " requests/s",
                  i == knee.point && knee.breaking_point ? "knee" : "");
    }
    if (ramp.bound.max_ttft) {
        latency.y_bound = 1000 * *ramp.bound.max_ttft;
    }
    if (ramp.bound.min_tokens_per_second) {
        speed.y_bound = cost.x_bound = ramp.bound.min_tokens_per_second;
    }
}

std::string terms_of(const System& system) {
    return joined({system.workload, system.describe_prompts(),
                   system.ramp ? system.ramp->bound.describe() : ""});
}

/// Only systems under one workload, kind of prompts and bound belong in one chart. A plan joins its
/// workload's first.
std::vector<std::vector<int>> chart_groups(const std::vector<System>& systems) {
    std::vector<std::vector<int>> groups;
    for (const bool measured : {true, false}) {
        for (int i = 0; i < std::ssize(systems); ++i) {
            if (systems[i].ramp.has_value() != measured) {
                continue;
            }
            const auto group = std::ranges::find_if(groups, [&](const std::vector<int>& members) {
                const System& first = systems[members.front()];
                return measured ? terms_of(first) == terms_of(systems[i])
                                : first.workload == systems[i].workload;
            });
            (group == groups.end() ? groups.emplace_back() : *group).push_back(i);
        }
    }
    return groups;
}

}  // namespace

std::vector<Section> load_charts(const std::vector<System>& systems) {
    std::vector<Section> sections;
    for (const std::vector<int>& group : chart_groups(systems)) {
        Plot latency = {"Latency against load", "requests/s offered", "p95 TTFT, ms"};
        Plot speed = {"Speed against load", "requests/s offered", "tokens/s a user"};
        Plot cost = {"Cost against speed", "tokens/s a user", "$ a million output tokens"};
        for (const int i : group) {
            add_series(systems[i], i, latency, speed, cost);
        }
        Charts charts;
        for (Plot* plot : {&latency, &speed, &cost}) {
            std::erase_if(plot->series, [](const Series& series) { return series.marks.empty(); });
            if (!plot->series.empty()) {
                charts.charts.emplace_back(std::move(*plot));
            }
        }
        if (!charts.charts.empty()) {
            sections.push_back({terms_of(systems[group.front()]), {std::move(charts)}});
        }
    }
    return sections;
}

}  // namespace halfbyte::report
