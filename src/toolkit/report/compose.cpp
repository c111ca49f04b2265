#include "toolkit/report/compose.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/progress.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/ramp.h"
#include "toolkit/report/pricing.h"

namespace halfbyte::report {
namespace {

std::string joined(std::initializer_list<std::string> parts) {
    std::string text;
    for (const std::string& part : parts) {
        text += (text.empty() || part.empty() ? "" : " · ") + part;
    }
    return text;
}

void add_warnings(std::vector<std::string> lines, Section& section) {
    if (!lines.empty()) {
        section.blocks.emplace_back(Warnings{std::move(lines)});
    }
}

double speed_of(const PlannedLayout& layout) {
    return layout.median_tpot_ms > 0 ? 1000 / layout.median_tpot_ms : 0;
}

std::optional<double> cost_at(const System& system, double output_throughput) {
    if (!system.pricing || output_throughput <= 0) {
        return std::nullopt;
    }
    return system.pricing->rental.usd_per_million(output_throughput);
}

/// 0 for a load that the server fell behind, which is no way to run it under a bound.
double priced_throughput(const bench::Result& ramp, const bench::Point& point) {
    return point.keeps_up || !ramp.bound.any() ? point.output_throughput : 0;
}

std::string or_dash(std::optional<double> value) {
    return value > 0 ? format_figure(*value) : "-";
}

Card card_of(const System& system, int color) {
    Card card = {
        .title = system.name + (system.simulated ? " (simulated)" : ""),
        .subtitle = joined(
            {system.model, describe_hardware(system), system.workload, system.describe_prompts()}),
        .color = color,
    };
    if (system.output_throughput <= 0) {
        card.figures = {{"None", system.basis}};
        return card;
    }
    card.figures = {{format_figure(system.output_throughput), "output tokens/s"}};
    if (system.ramp) {
        const bench::Result& ramp = *system.ramp;
        const bench::Point& point = ramp.points[*bench::operating_point(ramp)];
        if (bench::knee_of(ramp.points).breaking_point) {
            card.figures.emplace_back(bench::rate_text(point.request_rate),
                                      "requests/s at the knee");
        } else {
            card.figures.emplace_back(format_figure(point.request_throughput),
                                      "requests/s, no knee found");
        }
        card.figures.emplace_back(format_figure(point.ttft_ms.p95) + " ms", "p95 TTFT");
        card.figures.emplace_back(or_dash(point.tokens_per_second_per_user()), "tokens/s a user");
    }
    for (const PlannedLayout& layout : system.layouts) {
        if (layout.output_throughput > 0) {
            card.figures.emplace_back(layout.name, "the best layout");
            card.figures.emplace_back(or_dash(speed_of(layout)), "tokens/s a user");
            break;
        }
    }
    if (const std::optional<double> usd = cost_at(system, system.output_throughput)) {
        card.figures.emplace_back("$" + format_figure(*usd), "a million output tokens");
    } else if (!system.doubt.empty()) {
        card.figures.emplace_back("No price", "as " + system.doubt);
    }
    return card;
}

/// A point of a ramp, or a layout of a plan.
struct Reading {
    double request_rate = 0;
    double p95_ttft_ms = 0;
    double speed = 0;
    double output_throughput = 0;
    std::string note;
    std::string flag;
};

std::vector<Reading> readings_of(const System& system) {
    std::vector<Reading> readings;
    for (const PlannedLayout& layout : system.layouts) {
        if (layout.output_throughput > 0) {
            readings.push_back({layout.request_rate, layout.p95_ttft_ms, speed_of(layout),
                                layout.output_throughput, layout.name,
                                readings.empty() ? layout.name : ""});
        }
    }
    if (!system.ramp) {
        return readings;
    }
    const std::vector<bench::Point>& points = system.ramp->points;
    const bench::Knee knee = bench::knee_of(points);
    for (std::size_t i = 0; i < points.size(); ++i) {
        const bench::Point& point = points[i];
        const bool paced = std::isfinite(point.request_rate);
        readings.push_back({paced ? point.request_rate : point.request_throughput,
                            point.ttft_ms.p95, point.tokens_per_second_per_user(),
                            priced_throughput(*system.ramp, point),
                            bench::rate_text(point.request_rate) + " requests/s",
                            i == knee.point && knee.breaking_point ? "knee" : ""});
    }
    return readings;
}

void add_series(const System& system, int color, Plot& latency, Plot& speed, Plot& cost) {
    for (Plot* plot : {&latency, &speed, &cost}) {
        plot->series.push_back({system.name, color, system.simulated});
    }
    for (const Reading& reading : readings_of(system)) {
        const auto add = [&](Plot& plot, double x, double y) {
            if (x > 0 && y > 0) {
                plot.series.back().marks.push_back({x, y, reading.note, reading.flag});
            }
        };
        add(latency, reading.request_rate, reading.p95_ttft_ms);
        add(speed, reading.request_rate, reading.speed);
        add(cost, reading.speed, cost_at(system, reading.output_throughput).value_or(0));
    }
    if (system.ramp && system.ramp->bound.max_ttft) {
        latency.y_bound = 1000 * *system.ramp->bound.max_ttft;
    }
    if (system.ramp && system.ramp->bound.min_tokens_per_second) {
        speed.y_bound = cost.x_bound = system.ramp->bound.min_tokens_per_second;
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

void add_curves(const std::vector<System>& systems, Document& document) {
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
            document.sections.push_back({terms_of(systems[group.front()]), {std::move(charts)}});
        }
    }
}

Section ramp_section(const System& system) {
    const bench::Result& ramp = *system.ramp;
    Table table = {bench::ramp_table(ramp)};
    if (const auto point = bench::operating_point(ramp); point && ramp.bound.any()) {
        table.marked = *point + 1;
    }
    if (system.pricing) {
        table.rows.front().emplace_back("$ a million");
        for (std::size_t i = 0; i < ramp.points.size(); ++i) {
            table.rows[i + 1].push_back(
                or_dash(cost_at(system, priced_throughput(ramp, ramp.points[i]))));
        }
    }
    const std::string cap =
        ramp.max_concurrency ? fmt::format("at most {} at once", *ramp.max_concurrency) : "";

    Section section = {"The ramp of " + system.name};
    section.blocks.emplace_back(Paragraph{
        joined({ramp.model, ramp.workload, ramp.prompts.describe(), cap, ramp.url, ramp.date})});
    section.blocks.emplace_back(std::move(table));
    if (const std::string knee = bench::describe_knee(ramp); !knee.empty()) {
        section.blocks.emplace_back(Paragraph{knee});
    }
    add_warnings(bench::ramp_warnings(ramp), section);
    return section;
}

Section plan_section(const System& system) {
    Table table = {
        {{"Layout", "Drafts", "Weights a rank", "KV tokens", "Requests/s", "Output tok/s",
          "p95 TTFT ms", "Tok/s a user", "Alone", "$ a million", "Limited by"}}};
    std::vector<std::string> misfits;
    std::string command;
    for (const PlannedLayout& layout : system.layouts) {
        if (!layout.fits) {
            misfits.push_back(fmt::format("{} does not fit: {}", layout.name, layout.why_not));
            continue;
        }
        if (!table.marked && layout.output_throughput > 0) {
            table.marked = table.rows.size();
            command = layout.serve_command;
        }
        table.rows.push_back(
            {layout.name, std::to_string(layout.draft_depth),
             format_bytes(std::llround(std::abs(layout.weight_bytes_per_rank))),
             or_dash(layout.kv_capacity_tokens), or_dash(layout.request_rate),
             or_dash(layout.output_throughput), or_dash(layout.p95_ttft_ms),
             or_dash(speed_of(layout)), or_dash(layout.single_stream_tokens_per_second),
             or_dash(cost_at(system, layout.output_throughput)), layout.limited_by});
    }

    Section section = {fmt::format("The layouts of {} (simulated)", system.name)};
    section.blocks.emplace_back(Paragraph{joined(
        {system.model, describe_hardware(system), system.workload, "nothing here was measured"})});
    if (table.rows.size() > 1) {
        section.blocks.emplace_back(std::move(table));
    }
    if (!command.empty()) {
        section.blocks.emplace_back(ShellCommand{command});
    }
    add_warnings(std::move(misfits), section);
    return section;
}

void add_cost(const std::vector<System>& systems, Document& document) {
    Table table = {cost_table(systems)};
    if (table.rows.size() == 1) {
        return;
    }
    Section section = {"Cost", {std::move(table)}};
    for (std::string& note : cost_notes(systems)) {
        section.blocks.emplace_back(Paragraph{std::move(note)});
    }
    add_warnings(cost_warnings(systems), section);
    document.sections.push_back(std::move(section));
}

void add_scores(const std::vector<Accuracy>& accuracies, Charts& charts, Section& section) {
    Intervals chart = {"Accuracy", "share of right answers"};
    Table table = {{{"Result", "Model", "Task", "Metric", "Questions", "Truncated", "Failed",
                     "Accuracy (95% interval)"}}};
    for (const Accuracy& row : accuracies) {
        chart.rows.emplace_back(joined({row.name, row.metric}), row.score);
        table.rows.push_back({row.name, row.model, row.task, row.metric,
                              std::to_string(row.questions), std::to_string(row.truncated),
                              std::to_string(row.failed), eval::format_estimate(row.score)});
    }
    charts.charts.emplace_back(std::move(chart));
    section.blocks.emplace_back(std::move(table));
}

void add_differences(const std::vector<Difference>& differences, Charts& charts, Section& section) {
    Table table = {{{"Models", "Task", "Metric", "Questions", "Baseline", "Candidate",
                     "Difference (95% interval)", "Margin", "Verdict"}}};
    for (std::size_t i = 0; i < differences.size(); ++i) {
        const Difference& row = differences[i];
        if (i == 0 || row.models != differences[i - 1].models ||
            row.margin != differences[i - 1].margin) {
            charts.charts.emplace_back(
                Intervals{row.models, "candidate less baseline, paired", {}, -row.margin});
        }
        std::get<Intervals>(charts.charts.back())
            .rows.emplace_back(joined({row.task, row.metric}), row.difference);
        table.rows.push_back(
            {row.models, row.task, row.metric, std::to_string(row.questions),
             fmt::format("{:.3f}", row.baseline.value), fmt::format("{:.3f}", row.candidate.value),
             eval::format_difference(row.difference), fmt::format("{}", row.margin),
             row.verdict.empty() ? "-" : row.verdict});
    }
    section.blocks.emplace_back(std::move(table));
}

Table divergence_table(const std::vector<Divergence>& divergences) {
    Table table = {{{"Candidate", "Baseline", "Tokens", "Mean KL, nats", "Top-1 agreement",
                     "Perplexity ratio"}}};
    for (const Divergence& row : divergences) {
        table.rows.push_back(
            {row.candidate, row.baseline, std::to_string(row.tokens),
             fmt::format("{} ({} to {})", format_figure(row.mean_kl.value),
                         format_figure(row.mean_kl.low), format_figure(row.mean_kl.high)),
             eval::format_estimate(row.top1_agreement),
             eval::format_estimate(row.perplexity_ratio)});
    }
    return table;
}

void add_accuracy(const Results& results, Document& document) {
    Section section = {"Accuracy, with 95% intervals"};
    Charts charts;
    if (!results.accuracies.empty()) {
        add_scores(results.accuracies, charts, section);
    }
    if (!results.differences.empty()) {
        add_differences(results.differences, charts, section);
    }
    if (!results.divergences.empty()) {
        section.blocks.emplace_back(divergence_table(results.divergences));
    }
    if (!charts.charts.empty()) {
        section.blocks.emplace(section.blocks.begin(), std::move(charts));
    }
    add_warnings(results.accuracy_warnings, section);
    if (!section.blocks.empty()) {
        document.sections.push_back(std::move(section));
    }
}

}  // namespace

Document compose(const Results& results, std::string title) {
    Document document = {std::move(title)};
    for (const System& system : results.systems) {
        document.cards.push_back(card_of(system, static_cast<int>(document.cards.size())));
    }
    add_curves(results.systems, document);
    for (const System& system : results.systems) {
        if (system.ramp) {
            document.sections.push_back(ramp_section(system));
        } else if (!system.layouts.empty()) {
            document.sections.push_back(plan_section(system));
        }
    }
    add_cost(results.systems, document);
    add_accuracy(results, document);
    std::ranges::copy(results.devices.cards, std::back_inserter(document.cards));
    std::ranges::copy(results.devices.sections, std::back_inserter(document.sections));
    return document;
}

}  // namespace halfbyte::report
