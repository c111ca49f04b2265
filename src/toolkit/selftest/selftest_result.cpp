#include "toolkit/selftest/selftest_result.h"

#include <array>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/result_file.h"

namespace halfbyte {
namespace {

Json microseconds(const std::optional<double>& seconds) {
    return seconds ? Json(1e6 * *seconds) : Json();
}

std::string table_line(std::string_view name, const std::array<std::string, 5>& cells) {
    std::string line = fmt::format("{:<56}", name);
    for (const std::string& cell : cells) {
        line += fmt::format(" {:>10}", cell);
    }
    return line.erase(line.find_last_not_of(' ') + 1) + "\n";
}

}  // namespace

Json to_json(const SelftestResult& result) {
    Json json = new_result(kSelftestFormat);
    json["device"] = result.device;
    json["emulated"] = result.emulated;
    json["complete"] = result.complete;

    json["ceilings"] = Json::array();
    for (const Ceiling& ceiling : result.ceilings) {
        json["ceilings"].push_back(
            {{"name", ceiling.name}, {"value", or_null(ceiling.value)}, {"unit", ceiling.unit}});
    }
    json["cases"] = Json::array();
    for (const CaseResult& one : result.cases) {
        json["cases"].push_back({{"name", one.name},
                                 {"op", or_null(one.op)},
                                 {"rows", one.rows},
                                 {"shape", one.shape},
                                 {"error", or_null(one.error)},
                                 {"tolerance", or_null(one.tolerance)},
                                 {"passed", !one.failure},
                                 {"failure", or_null(one.failure)},
                                 {"microseconds", microseconds(one.seconds)},
                                 {"roofline_microseconds", microseconds(one.roofline_seconds)},
                                 {"moved_bytes", or_null(one.moved_bytes)},
                                 {"least_bytes", or_null(one.least_bytes)}});
    }
    return json;
}

std::string format_case_heading(bool emulated) {
    return table_line("Case", {"Error", "Allowed", emulated ? "Moved, KB" : "Time, us",
                               emulated ? "Least, KB" : "Roofline", "Ratio"});
}

std::string format_case(const CaseResult& result) {
    const auto small = [](const std::optional<double>& value) {
        return value ? fmt::format("{:.1e}", *value) : "";
    };
    std::array<std::string, 5> cells = {small(result.error), small(result.tolerance)};
    const auto compare = [&](double measured, double least) {
        cells[2] = fmt::format("{:.1f}", measured);
        cells[3] = fmt::format("{:.1f}", least);
        cells[4] = fmt::format("{:.2f}", measured / least);
    };
    if (result.seconds) {
        compare(1e6 * *result.seconds, 1e6 * *result.roofline_seconds);
    } else if (result.moved_bytes) {
        compare(static_cast<double>(*result.moved_bytes) / 1e3, *result.least_bytes / 1e3);
    }
    return table_line(result.name, cells) +
           (result.failure ? fmt::format("  FAILED: {}\n", *result.failure) : "");
}

std::string format_ceiling(const Ceiling& ceiling) {
    return table_line(ceiling.name,
                      {ceiling.value ? fmt::format("{:.5g}", *ceiling.value) : "not timed",
                       ceiling.value ? ceiling.unit : ""});
}

}  // namespace halfbyte
