#include "toolkit/report/selftest_blocks.h"

#include <algorithm>

#include "base/json_fields.h"
#include "toolkit/report/cells.h"

namespace halfbyte::report {
namespace {

/// A figure that was not measured is 0.
struct KernelCase {
    std::string name;
    int rows = 0;
    bool timed = false;  // it has a real model's shape, and is timed
    std::string error;
    std::string failure;

    double microseconds = 0;
    double roofline = 0;
    double moved_bytes = 0;
    double least_bytes = 0;
    double peer_microseconds = 0;
    std::string peer_method;
};

KernelCase parse_case(const Json& json, const Json& peers) {
    const auto figure = [&](const char* name) { return field_or<double>(json, name); };
    KernelCase found = {
        .name = field<std::string>(json, "name"),
        .rows = field<int>(json, "rows"),
        .timed = !field_or<std::string>(json, "op").empty(),
        .error = member(json, "error").is_null()
                     ? "-"
                     : fmt::format("{:.1e} of {:.1e}", figure("error"), figure("tolerance")),
        .failure = field<bool>(json, "passed") ? "" : field_or<std::string>(json, "failure", "?"),
        .microseconds = figure("microseconds"),
        .roofline = figure("roofline_microseconds"),
        .moved_bytes = figure("moved_bytes"),
        .least_bytes = figure("least_bytes"),
    };
    for (const Json& peer : field_or<std::vector<Json>>(peers, "cases")) {
        if (member(peer, "name") == found.name) {
            found.peer_microseconds = field_or<double>(peer, "microseconds");
            found.peer_method = field<std::string>(peer, "method");
        }
    }
    return found;
}

/// "o_proj FP8" of "o_proj FP8, 6 rows"
std::string kernel_of(const KernelCase& one) {
    return one.name.substr(0, one.name.rfind(", "));
}

Table traffic_table(const std::vector<KernelCase>& cases) {
    Table table = {{{"Case", "Error, of that allowed", "Moved, MB", "Least, MB", "Ratio"}}};
    for (const KernelCase& one : cases) {
        table.rows.push_back({one.name, one.error, figure_or_dash(one.moved_bytes / 1e6),
                              figure_or_dash(one.least_bytes / 1e6),
                              ratio_or_dash(one.moved_bytes, one.least_bytes)});
    }
    return table;
}

Table time_table(const std::vector<KernelCase>& cases, bool with_peer) {
    Table table = {{{"Case", "Error, of that allowed", "Ours, µs", "Roofline, µs",
                     "Ours / roofline", "PyTorch, µs", "Ours / PyTorch", "PyTorch's calls"}}};
    for (const KernelCase& one : cases) {
        table.rows.push_back(
            {one.name, one.error, figure_or_dash(one.microseconds), figure_or_dash(one.roofline),
             ratio_or_dash(one.microseconds, one.roofline), figure_or_dash(one.peer_microseconds),
             ratio_or_dash(one.microseconds, one.peer_microseconds), one.peer_method});
    }
    constexpr std::size_t kOwnColumns = 5;
    for (std::vector<std::string>& row : table.rows) {
        row.resize(with_peer ? row.size() : kOwnColumns);
    }
    return table;
}

/// One for each kernel that was timed at several numbers of rows.
Charts time_charts(const std::vector<KernelCase>& cases) {
    std::vector<Plot> plots;
    for (const KernelCase& one : cases) {
        auto plot = std::ranges::find(plots, kernel_of(one), &Plot::title);
        if (plot == plots.end()) {
            plot = plots.insert(
                plot,
                {kernel_of(one), "rows", "µs", {{"halfbyte", 0}, {"PyTorch", 1}, {"roofline", 5}}});
        }
        auto series = plot->series.begin();
        for (const double time : {one.microseconds, one.peer_microseconds, one.roofline}) {
            if (time > 0) {
                series->marks.push_back({static_cast<double>(one.rows), time, one.name});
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

void add_ceilings(const Json& result, Section& section) {
    Table table = {{{"Ceiling", "Value", "Unit"}}};
    for (const Json& ceiling : field_or<std::vector<Json>>(result, "ceilings")) {
        table.rows.push_back({field<std::string>(ceiling, "name"),
                              figure_or_dash(field_or<double>(ceiling, "value")),
                              field<std::string>(ceiling, "unit")});
    }
    if (table.rows.size() > 1) {
        section.blocks.emplace_back(std::move(table));
    }
}

}  // namespace

void add_selftest(const Json& selftest, const Json& peers, Section& section) {
    const auto all = field<std::vector<Json>>(selftest, "cases");
    const bool emulated = field<bool>(selftest, "emulated");
    std::vector<KernelCase> timed;
    std::vector<std::string> warnings;
    for (const Json& json : all) {
        const KernelCase one = parse_case(json, peers);
        if (one.timed) {
            timed.push_back(one);
        }
        if (!one.failure.empty()) {
            warnings.push_back(fmt::format("{} failed: {}", one.name, one.failure));
        }
    }

    std::string summary = "Device: " + field<std::string>(selftest, "device") + ".";
    if (!all.empty()) {
        summary += fmt::format(" {} of {} cases passed.", all.size() - warnings.size(), all.size());
    }
    section.blocks.emplace_back(
        Paragraph{summary + (emulated ? " The chip is emulated, so nothing was timed." : "")});
    if (!field<bool>(selftest, "complete")) {
        warnings.emplace_back("The run was stopped before its end");
    }
    section.add_warnings(std::move(warnings));

    add_ceilings(selftest, section);
    if (Charts charts = time_charts(timed); !charts.charts.empty()) {
        section.blocks.emplace_back(std::move(charts));
    }
    if (!timed.empty()) {
        section.blocks.emplace_back(emulated ? traffic_table(timed)
                                             : time_table(timed, !peers.is_null()));
    }
}

void add_peers(const Json& peers, Section& section) {
    const auto cases = field<std::vector<Json>>(peers, "cases");
    std::vector<std::string> warnings;
    for (const Json& peer : cases) {
        if (const auto failure = field_or<std::string>(peer, "failure"); !failure.empty()) {
            warnings.push_back(
                fmt::format("{} failed: {}", field<std::string>(peer, "name"), failure));
        }
    }
    section.blocks.emplace_back(Paragraph{fmt::format(
        "{} ran {} of {} cases. Any times stand beside ours, under the part kernels.",
        field<std::string>(peers, "peer"), cases.size() - warnings.size(), cases.size())});
    section.add_warnings(std::move(warnings));
    add_ceilings(peers, section);
}

}  // namespace halfbyte::report
