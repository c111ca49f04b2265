#include "base/json_fields.h"
#include "toolkit/report/cells.h"
#include "toolkit/report/device_results.h"

namespace halfbyte::report {
namespace {

std::string count_cell(const Json& json, const char* name) {
    return member(json, name).is_null() ? "-" : std::to_string(field<int>(json, name));
}

Table step_table(const std::vector<Json>& steps) {
    Table table = {
        {{"Step", "Launches", "Graphs", "Time, µs", "On the GPU, µs", "On the host, µs"}}};
    for (const Json& step : steps) {
        table.rows.push_back({text_at(step, "name"), count_cell(step, "launches"),
                              count_cell(step, "graphs"), figure_at(step, "microseconds"),
                              figure_at(step, "gpu_microseconds"),
                              figure_at(step, "host_microseconds")});
    }
    return table;
}

Table op_table(const Json& step) {
    Table table = {{{"Ops of " + text_at(step, "name"), "Rows", "Calls", "Launches", "Time, µs",
                     "Roofline, µs", "Time / roofline"}}};
    for (const Json& op : field<std::vector<Json>>(step, "ops")) {
        table.rows.push_back({text_at(op, "name"), count_cell(op, "rows"), count_cell(op, "calls"),
                              count_cell(op, "launches"), figure_at(op, "microseconds"),
                              figure_at(op, "roofline_microseconds"),
                              ratio_at(op, "microseconds", "roofline_microseconds")});
    }
    return table;
}

}  // namespace

void add_profile(const Json& profile, Section& section) {
    const auto steps = field<std::vector<Json>>(profile, "steps");
    const std::string timing =
        field<bool>(profile, "emulated")
            ? "The chip is emulated, so nothing was timed."
            : fmt::format("Times are medians of {} rounds.", field<int>(profile, "rounds"));

    section.blocks.emplace_back(Paragraph{fmt::format("{} on {}. {}", text_at(profile, "model"),
                                                      text_at(profile, "device"), timing)});
    section.blocks.emplace_back(step_table(steps));
    for (const Json& step : steps) {
        section.blocks.emplace_back(op_table(step));
    }
}

}  // namespace halfbyte::report
