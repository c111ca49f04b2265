#include "toolkit/report/results.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/log.h"
#include "base/result_file.h"
#include "base/user_files.h"
#include "toolkit/report/device_results.h"

namespace halfbyte::report {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_files(const std::vector<std::string>& paths) {
    std::vector<fs::path> files;
    for (const std::string& path : paths) {
        if (std::error_code ignored; !fs::is_directory(path, ignored)) {
            files.emplace_back(path);
            continue;
        }
        const std::set<fs::path> found = json_files_in(path);
        if (found.empty()) {
            fail("{}: holds no .json file", path);
        }
        files.insert(files.end(), found.begin(), found.end());
    }
    return files;
}

/// The file's name, with its folder if another file has the same.
std::string name_of_file(const fs::path& path, const std::vector<fs::path>& files) {
    const bool is_shared = std::ranges::count(files, path.stem(), &fs::path::stem) > 1;
    return is_shared ? path.parent_path().filename() / path.stem() : path.stem();
}

/// False if it is not one of our results.
bool add_result(const Json& json, const std::string& name, Results& results,
                std::vector<System>& priced) {
    if (is_result(json, kBenchFormat)) {
        results.systems.push_back(measured_system(json, name));
    } else if (is_result(json, kPlanFormat)) {
        results.systems.push_back(planned_system(json, name));
    } else if (is_result(json, kEvalFormat)) {
        results.accuracy.add(json, name);
    } else if (is_result(json, kCostFormat)) {
        for (const Json& system : field<std::vector<Json>>(json, "systems")) {
            priced.push_back(priced_system(system));
        }
    } else {
        return add_device_result(json, name, results.devices);
    }
    return true;
}

}  // namespace

Results read_results(const std::vector<std::string>& paths) {
    Results results;
    std::vector<System> priced;
    const std::vector<fs::path> files = list_files(paths);
    for (const fs::path& file : files) {
        const Json json = read_user_json(file);
        const std::string name = name_of_file(file, files);
        if (naming_file(file, [&] { return add_result(json, name, results, priced); })) {
            continue;
        }
        if (std::ranges::count(paths, file.string()) > 0) {  // and not just found in a folder
            fail(
                "{}: is not a result of halfbyte's bench, plan, eval, cost, selftest, profile or "
                "GPU kit",
                file.string());
        }
        log_info("{}: passed over, as it is not a result", file.string());
    }
    merge_prices(std::move(priced), results.systems);
    return results;
}

}  // namespace halfbyte::report
