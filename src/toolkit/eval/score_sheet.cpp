#include "toolkit/eval/score_sheet.h"

#include <nlohmann/json.hpp>

#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/user_files.h"
#include "toolkit/eval/gpqa.h"
#include "toolkit/eval/run_file.h"
#include "toolkit/eval/tau2.h"

namespace halfbyte::eval {
namespace {

using Path = std::filesystem::path;
using Sheets = std::map<std::string, ScoreSheet>;

Scores score_whole_answers(TaskRun run) {
    std::erase_if(run.answers,
                  [](const GradedAnswer& answer) { return answer.finish != AnswerFinish::whole; });
    return score_questions(run);
}

std::optional<ScoreSheet> read_sheet(const Path& path) {
    const Json json = read_user_json(path);
    if (is_tau2_result(json)) {
        return parse_tau2_result(json, path);
    }
    const std::string task = task_of(json, path);
    if (task.empty() || task == "kl" || task == "compare") {
        return std::nullopt;
    }
    const TaskRun run = parse_run(json, path);
    return ScoreSheet{
        .file = path,
        .task = run.task,
        .model = with_activations(run.model, run.system),
        .settings = run.settings,
        .metrics = run.metrics,
        .scores = score_questions(run),
        .whole_scores = score_whole_answers(run),
        .answers = static_cast<int>(run.answers.size()),
        .truncated = run.count(AnswerFinish::truncated),
        .failed = run.count(AnswerFinish::failed),
    };
}

/// tau2-bench gives each run a folder, with a results.json in it.
std::set<Path> results_in(const Path& folder) {
    std::set<Path> files = json_files_in(folder);
    for (const Path& entry : std::filesystem::directory_iterator(folder)) {
        if (std::filesystem::is_directory(entry)) {
            if (std::filesystem::exists(entry / "results.json")) {
                files.insert(entry / "results.json");
            }
        } else if (entry.extension() == ".partial") {
            fail("{}: is a run that is not finished; finish or remove it", entry.string());
        }
    }
    return files;
}

void add_sheets(const Path& path, Sheets& sheets) {
    if (path.extension() == ".partial" || std::filesystem::exists(path.string() + ".partial")) {
        fail("{}: its run is not finished; run its command again to finish it", path.string());
    }
    const bool folder = std::filesystem::is_directory(path);
    const std::size_t before = sheets.size();

    for (const Path& file : folder ? results_in(path) : std::set{path}) {
        const std::optional<ScoreSheet> sheet = read_sheet(file);
        if (sheet && sheet->failed == sheet->answers) {
            fail("{}: every answer failed or has no score, so it tells nothing", sheet->file);
        }
        if (sheet && !sheets.emplace(sheet->name(), *sheet).second) {
            fail("{} and {} are both results of {}; give one for each side",
                 sheets.at(sheet->name()).file, sheet->file, sheet->name());
        }
    }
    if (sheets.size() == before) {
        fail("{}: {} result of gsm8k, gpqa, recall or tau2-bench", path.string(),
             folder ? "holds no" : "is not a");
    }
}

}  // namespace

double chance_on(std::string_view task) {
    return task == "gpqa" ? kGpqaChance : 0;
}

std::vector<ScoreSheet> read_score_sheets(const std::string& paths) {
    Sheets by_name;
    std::string_view rest = paths;
    std::error_code ignored;
    while (rest.find(',') != std::string_view::npos && !std::filesystem::exists(rest, ignored)) {
        add_sheets(trimmed(rest.substr(0, rest.find(','))), by_name);
        rest = trimmed(rest.substr(rest.find(',') + 1));
    }
    add_sheets(rest, by_name);

    std::vector<ScoreSheet> sheets;
    for (auto& [name, sheet] : by_name) {
        sheets.push_back(std::move(sheet));
    }
    return sheets;
}

}  // namespace halfbyte::eval
