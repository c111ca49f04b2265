#include "toolkit/report/profile_blocks.h"

#include "base/json_fields.h"
#include "toolkit/report/cells.h"

namespace halfbyte::report {
namespace {

std::string count_cell(const Json& json, const char* name) {
    return member(json, name).is_null() ? "-" : std::to_string(field<int>(json, name));
}

std::string time_cell(const Json& json, const char* name) {
    return figure_or_dash(field_or<double>(json, name));
}

Table step_table(const std::vector<Json>& steps) {
    Table table = {
        {{"Step", "Launches", "Graphs", "Time, µs", "On the GPU, µs", "On the host, µs"}}};
    for (const Json& step : steps) {
        table.rows.push_back({field<std::string>(step, "name"), count_cell(step, "launches"),
                              count_cell(step, "graphs"), time_cell(step, "microseconds"),
                              time_cell(step, "gpu_microseconds"),
                              time_cell(step, "host_microseconds")});
    }
    return table;
}

Table op_table(const Json& step) {
    Table table = {{{"Ops of " + field<std::string>(step, "name"), "Rows", "Calls", "Launches",
                     "Time, µs", "Roofline, µs", "Time / roofline"}}};
    for (const Json& op : field<std::vector<Json>>(step, "ops")) {
        table.rows.push_back({field<std::string>(op, "name"), count_cell(op, "rows"),
                              count_cell(op, "calls"), count_cell(op, "launches"),
                              time_cell(op, "microseconds"), time_cell(op, "roofline_microseconds"),
                              ratio_or_dash(field_or<double>(op, "microseconds"),
                                            field_or<double>(op, "roofline_microseconds"))});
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

    section.blocks.emplace_back(
        Paragraph{fmt::format("{} on {}. {}", field<std::string>(profile, "model"),
                              field<std::string>(profile, "device"), timing)});
    section.blocks.emplace_back(step_table(steps));
    for (const Json& step : steps) {
        section.blocks.emplace_back(op_table(step));
    }
}

}  // namespace halfbyte::report
