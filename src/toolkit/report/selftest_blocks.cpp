#include <algorithm>

#include "base/json_fields.h"
#include "toolkit/report/cells.h"
#include "toolkit/report/device_results.h"

namespace halfbyte::report {
namespace {

/// Gives one of our cases the time and the method of PyTorch's with the same name.
Json beside_peer(Json ours, const Json& peers) {
    for (const Json& peer : field_or<std::vector<Json>>(peers, "cases")) {
        if (member(peer, "name") == member(ours, "name")) {
            ours["peer_microseconds"] = field_or<double>(peer, "microseconds");
            ours["peer_method"] = text_at(peer, "method");
        }
    }
    return ours;
}

std::string error_cell(const Json& one) {
    return member(one, "error").is_null()
               ? "-"
               : fmt::format("{:.1e} of {:.1e}", field<double>(one, "error"),
                             field_or<double>(one, "tolerance"));
}

Table traffic_table(const std::vector<Json>& cases) {
    Table table = {{{"Case", "Error, of that allowed", "Moved, MB", "Least, MB", "Ratio"}}};
    for (const Json& one : cases) {
        table.rows.push_back(
            {text_at(one, "name"), error_cell(one), figure_at(one, "moved_bytes", 1e6),
             figure_at(one, "least_bytes", 1e6), ratio_at(one, "moved_bytes", "least_bytes")});
    }
    return table;
}

Table time_table(const std::vector<Json>& cases, bool with_peer) {
    Table table = {{{"Case", "Error, of that allowed", "Ours, µs", "Roofline, µs",
                     "Ours / roofline", "PyTorch, µs", "Ours / PyTorch", "PyTorch's calls"}}};
    for (const Json& one : cases) {
        table.rows.push_back({text_at(one, "name"), error_cell(one), figure_at(one, "microseconds"),
                              figure_at(one, "roofline_microseconds"),
                              ratio_at(one, "microseconds", "roofline_microseconds"),
                              figure_at(one, "peer_microseconds"),
                              ratio_at(one, "microseconds", "peer_microseconds"),
                              field_or<std::string>(one, "peer_method")});
    }
    constexpr std::size_t kOwnColumns = 5;
    for (std::vector<std::string>& row : table.rows) {
        row.resize(with_peer ? row.size() : kOwnColumns);
    }
    return table;
}

/// One for each kernel that was timed at several numbers of rows.
Charts time_charts(const std::vector<Json>& cases) {
    std::vector<Plot> plots;
    for (const Json& one : cases) {
        const std::string name = text_at(one, "name");  // "o_proj FP8, 6 rows"
        const std::string kernel = name.substr(0, name.rfind(", "));
        const double rows = field<int>(one, "rows");

        auto plot = std::ranges::find(plots, kernel, &Plot::title);
        if (plot == plots.end()) {
            plot = plots.insert(
                plot, {kernel, "rows", "µs", {{"halfbyte", 0}, {"PyTorch", 1}, {"roofline", 5}}});
        }
        auto series = plot->series.begin();
        for (const char* figure : {"microseconds", "peer_microseconds", "roofline_microseconds"}) {
            if (const auto time = field_or<double>(one, figure); time > 0) {
                series->marks.push_back({rows, time, name});
            }
            ++series;
        }
    }

    constexpr std::size_t kFewestMarks = 3;
    Charts charts;
    for (Plot& plot : plots) {
        if (plot.series.front().marks.size() >= kFewestMarks) {
            std::erase_if(plot.series, [](const Series& series) { return series.marks.empty(); });
            charts.charts.emplace_back(std::move(plot));
        }
    }
    return charts;
}

Table ceiling_table(const Json& result) {
    Table table = {{{"Ceiling", "Value", "Unit"}}};
    for (const Json& ceiling : field_or<std::vector<Json>>(result, "ceilings")) {
        table.rows.push_back(
            {text_at(ceiling, "name"), figure_at(ceiling, "value"), text_at(ceiling, "unit")});
    }
    return table;
}

}  // namespace

void add_selftest(const Json& selftest, const Json& peers, Section& section) {
    const auto all = field<std::vector<Json>>(selftest, "cases");
    const bool emulated = field<bool>(selftest, "emulated");
    std::vector<Json> timed;  // those with a real model's shape
    std::vector<std::string> warnings;
    for (const Json& one : all) {
        if (!field_or<std::string>(one, "op").empty()) {
            timed.push_back(beside_peer(one, peers));
        }
        if (!field<bool>(one, "passed")) {
            warnings.push_back(fmt::format("{} failed: {}", text_at(one, "name"),
                                           field_or<std::string>(one, "failure", "?")));
        }
    }

    std::string summary = "Device: " + text_at(selftest, "device") + ".";
    if (!all.empty()) {
        summary += fmt::format(" {} of {} cases passed.", all.size() - warnings.size(), all.size());
    }
    section.blocks.emplace_back(
        Paragraph{summary + (emulated ? " The chip is emulated, so nothing was timed." : "")});
    if (!field<bool>(selftest, "complete")) {
        warnings.emplace_back("The run was stopped before its end");
    }
    section.add_warnings(std::move(warnings));

    section.add_table(ceiling_table(selftest));
    if (Charts charts = time_charts(timed); !charts.charts.empty()) {
        section.blocks.emplace_back(std::move(charts));
    }
    section.add_table(emulated ? traffic_table(timed) : time_table(timed, !peers.is_null()));
}

void add_peers(const Json& peers, Section& section) {
    const auto cases = field<std::vector<Json>>(peers, "cases");
    std::vector<std::string> warnings;
    for (const Json& peer : cases) {
        if (const auto failure = field_or<std::string>(peer, "failure"); !failure.empty()) {
            warnings.push_back(fmt::format("{} failed: {}", text_at(peer, "name"), failure));
        }
    }
    section.blocks.emplace_back(Paragraph{
        fmt::format("{} ran {} of {} cases. Any times stand beside ours, under the part kernels.",
                    text_at(peers, "peer"), cases.size() - warnings.size(), cases.size())});
    section.add_warnings(std::move(warnings));
    section.add_table(ceiling_table(peers));
}

}  // namespace halfbyte::report
