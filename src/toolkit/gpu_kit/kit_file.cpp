#include "toolkit/gpu_kit/kit_file.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "base/files.h"
#include "base/json_fields.h"
#include "base/parse_json.h"
#include "base/result_file.h"
#include "base/user_files.h"

namespace halfbyte::kit {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLogBytes = 32 << 10;
constexpr std::size_t kToolReportBytes = 256 << 10;

// Little takes less. Without this floor, the worst cases would always be those with the least work.
constexpr double kLaunchMicroseconds = 5;

Json read_kit_file(const fs::path& path) {
    Json json = read_user_json(path);
    naming_file(path, [&] {
        if (!is_result(json, kGpuKitFormat) || !member(json, "parts").is_array()) {
            fail("is not a result of the GPU kit");
        }
    });
    return json;
}

/// Both ends are kept: one has the first error, and the other the verdict.
std::string shortened(const std::string& text, std::size_t limit) {
    if (text.size() <= limit) {
        return text;
    }
    return fmt::format("{}\n[{} bytes are left out]\n{}", text.substr(0, limit / 2),
                       text.size() - limit, text.substr(text.size() - limit / 2));
}

void attach_folder(const fs::path& folder, Json& part) {
    const std::set<fs::path> files(fs::directory_iterator(folder), {});
    for (const fs::path& file : files) {
        if (!fs::is_regular_file(file) || fs::is_empty(file)) {
            continue;
        }
        const std::string text = read_file(file);
        const Json result = try_parse_json(text).value_or(nullptr);
        if (file.filename() == "log") {
            part["log"] = shortened(text, kLogBytes);
        } else if (file.extension() == ".json" && result.is_object()) {
            part["results"].push_back(result);
        } else if (file.extension() == ".json" || file.extension() == ".txt") {
            // A result that was cut off is still worth keeping as text.
            part["texts"][file.stem().string()] = shortened(text, kToolReportBytes);
        }
    }
}

/// Of time, or in emulation of bytes.
double ratio_to_least(const Json& op_case) {
    const auto figure = [&](const char* name) { return field_or<double>(op_case, name); };
    if (figure("roofline_microseconds") > 0) {
        return figure("microseconds") /
               std::max(figure("roofline_microseconds"), kLaunchMicroseconds);
    }
    return figure("least_bytes") > 0 ? figure("moved_bytes") / figure("least_bytes") : 0;
}

/// Those of its last run that had any.
std::vector<Json> kernel_cases(const Json& kit) {
    std::vector<Json> cases;
    for (const Json& part : kit["parts"]) {
        if (member(part, "name") != "kernels" || member(part, "results").empty()) {
            continue;
        }
        cases.clear();
        for (const Json& result : part["results"]) {
            std::ranges::move(field<std::vector<Json>>(result, "cases"), std::back_inserter(cases));
        }
    }
    return cases;
}

}  // namespace

void start_file(const fs::path& path, const Gpus& gpus) {
    const Json device = {{"name", gpus.name}, {"chip", gpus.chip}, {"emulated", gpus.emulated}};
    check_result_path(path, kGpuKitFormat);

    Json json = new_result(kGpuKitFormat);
    json.update({{"device", device}, {"host", nullptr}, {"parts", Json::array()}});
    if (fs::exists(path) && !fs::is_empty(path)) {
        json = read_kit_file(path);
    }
    if (member(json, "device") != device) {
        fail("{}: has the results of another device, {}; choose another --output-file",
             path.string(), member(member(json, "device"), "name").dump());
    }
    json["host"] = describe_host(gpus);
    write_json_file(path, json);
}

void record_part(const fs::path& path, const PartRun& run) {
    Json json = read_kit_file(path);
    Json part = {
        {"name", run.name},
        {"status", run.status},
        {"reason", run.reason},
        {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))},
        {"seconds", run.seconds},
        {"host", member(json, "host")},
        {"results", Json::array()},
        {"texts", Json::object()},
        {"log", ""},
    };
    if (!run.folder.empty()) {
        attach_folder(run.folder, part);
    }

    Json& parts = json["parts"];
    const bool ends_last = run.status != "unfinished" && !parts.empty() &&
                           member(parts.back(), "name") == run.name &&
                           member(parts.back(), "status") == "unfinished";
    if (ends_last) {
        parts.erase(parts.size() - 1);
    }
    parts.push_back(std::move(part));
    write_json_file(path, json);
}

std::vector<SlowCase> worst_cases(const fs::path& path, int count) {
    std::vector<Json> cases = kernel_cases(read_kit_file(path));
    std::ranges::stable_sort(cases, std::greater(), ratio_to_least);

    std::vector<SlowCase> worst;
    std::set<std::string> ops;
    for (const Json& op_case : cases) {
        if (std::ssize(worst) < count && ratio_to_least(op_case) > 0 &&
            ops.insert(field<std::string>(op_case, "op")).second) {
            worst.push_back({field<std::string>(op_case, "name"), field<int>(op_case, "rows")});
        }
    }
    return worst;
}

}  // namespace halfbyte::kit
