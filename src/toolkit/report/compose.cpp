#include "toolkit/report/compose.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/format_bytes.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/ramp_report.h"
#include "toolkit/report/cells.h"
#include "toolkit/report/cost_report.h"

namespace halfbyte::report {
namespace {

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
        card.figures.emplace_back(figure_or_dash(point.tokens_per_second_per_user()),
                                  "tokens/s a user");
    }
    for (const PlannedLayout& layout : system.layouts) {
        if (layout.output_throughput > 0) {
            card.figures.emplace_back(layout.name, "the best layout");
            card.figures.emplace_back(figure_or_dash(layout.tokens_per_second_per_user),
                                      "tokens/s a user");
            break;
        }
    }
    if (const double usd = system.usd_per_million(system.output_throughput); usd > 0) {
        card.figures.emplace_back("$" + format_figure(usd), "a million output tokens");
    } else if (!system.doubt.empty()) {
        card.figures.emplace_back("No price", "as " + system.doubt);
    }
    return card;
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
                figure_or_dash(system.usd_per_million(priced_throughput(ramp, ramp.points[i]))));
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
    section.add_warnings(bench::ramp_warnings(ramp));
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
             figure_or_dash(layout.kv_capacity_tokens), figure_or_dash(layout.request_rate),
             figure_or_dash(layout.output_throughput), figure_or_dash(layout.p95_ttft_ms),
             figure_or_dash(layout.tokens_per_second_per_user),
             figure_or_dash(layout.single_stream_tokens_per_second),
             figure_or_dash(system.usd_per_million(layout.output_throughput)), layout.limited_by});
    }

    Section section = {fmt::format("The layouts of {} (simulated)", system.name)};
    section.blocks.emplace_back(Paragraph{joined(
        {system.model, describe_hardware(system), system.workload, "nothing here was measured"})});
    section.add_table(std::move(table));
    if (!command.empty()) {
        section.blocks.emplace_back(ShellCommand{command});
    }
    section.add_warnings(std::move(misfits));
    return section;
}

Section cost_section(const std::vector<System>& systems) {
    Section section = {"Cost"};
    section.add_table({cost_table(systems)});
    for (std::string& note : cost_notes(systems)) {
        section.blocks.emplace_back(Paragraph{std::move(note)});
    }
    section.add_warnings(cost_warnings(systems));
    return section;
}

}  // namespace

Document compose(const Results& results, std::string title) {
    Document document = {.title = std::move(title), .sections = load_charts(results.systems)};
    for (const System& system : results.systems) {
        document.cards.push_back(card_of(system, static_cast<int>(document.cards.size())));
    }
    for (const System& system : results.systems) {
        if (system.ramp) {
            document.sections.push_back(ramp_section(system));
        } else if (!system.layouts.empty()) {
            document.sections.push_back(plan_section(system));
        }
    }
    document.sections.push_back(cost_section(results.systems));
    document.sections.push_back(results.accuracy.section());
    std::ranges::copy(results.devices.cards, std::back_inserter(document.cards));
    std::ranges::copy(results.devices.sections, std::back_inserter(document.sections));
    std::erase_if(document.sections, [](const Section& section) { return section.blocks.empty(); });
    return document;
}

}  // namespace halfbyte::report
