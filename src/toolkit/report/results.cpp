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

struct ResultFile {
    fs::path path;
    bool named = true;  // by the user, and not just found in a folder
};

std::vector<ResultFile> list_files(const std::vector<std::string>& paths) {
    std::vector<ResultFile> files;
    for (const std::string& path : paths) {
        if (std::error_code ignored; !fs::is_directory(path, ignored)) {
            files.push_back({path});
            continue;
        }
        const std::set<fs::path> found = json_files_in(path);
        if (found.empty()) {
            fail("{}: holds no .json file", path);
        }
        for (const fs::path& file : found) {
            files.push_back({file, false});
        }
    }
    return files;
}

/// The file's name, with its folder if another file has the same.
std::string name_of_file(const fs::path& path, const std::vector<ResultFile>& files) {
    const auto same_name = [&](const ResultFile& file) { return file.path.stem() == path.stem(); };
    return std::ranges::count_if(files, same_name) > 1 ? path.parent_path().filename() / path.stem()
                                                       : path.stem();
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
    const std::vector<ResultFile> files = list_files(paths);
    for (const ResultFile& file : files) {
        const Json json = read_user_json(file.path);
        const std::string name = name_of_file(file.path, files);
        if (naming_file(file.path, [&] { return add_result(json, name, results, priced); })) {
            continue;
        }
        if (file.named) {
            fail(
                "{}: is not a result of halfbyte's bench, plan, eval, cost, selftest, profile or "
                "GPU kit",
                file.path.string());
        }
        log_info("{}: passed over, as it is not a result", file.path.string());
    }
    merge_prices(std::move(priced), results.systems);
    return results;
}

}  // namespace halfbyte::report
