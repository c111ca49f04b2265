#include "toolkit/eval/task_scores.h"

#include <nlohmann/json.hpp>

#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "base/user_files.h"
#include "toolkit/eval/run_file.h"
#include "toolkit/eval/tasks.h"

namespace halfbyte::eval {
namespace {

using Path = std::filesystem::path;

Scores score_whole_answers(TaskRun run) {
    std::erase_if(run.answers,
                  [](const GradedAnswer& answer) { return answer.finish != AnswerFinish::whole; });
    return score_questions(run);
}

std::optional<TaskScores> read_result(const Path& path) {
    const Json json = read_user_json(path);
    if (is_tau2_result(json)) {
        return parse_tau2_result(json, path);
    }
    const std::string task = task_of(json, path);
    if (task.empty() || task == "kl" || task == "compare") {
        return std::nullopt;
    }
    const TaskRun run = parse_run(json, path);
    return TaskScores{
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

void add_results(const Path& path, ScoresByTask& results) {
    if (path.extension() == ".partial" || std::filesystem::exists(path.string() + ".partial")) {
        fail("{}: its run is not finished; run its command again to finish it", path.string());
    }
    const bool folder = std::filesystem::is_directory(path);
    const std::size_t before = results.size();

    for (const Path& file : folder ? results_in(path) : std::set{path}) {
        const std::optional<TaskScores> result = read_result(file);
        if (result && result->failed == result->answers) {
            fail("{}: every answer failed or has no score, so it tells nothing", result->file);
        }
        if (result && !results.emplace(result->name(), *result).second) {
            fail("{} and {} are both results of {}; give one for each side",
                 results.at(result->name()).file, result->file, result->name());
        }
    }
    if (results.size() == before) {
        fail("{}: {} result of gsm8k, gpqa, recall or tau2-bench", path.string(),
             folder ? "holds no" : "is not a");
    }
}

}  // namespace

double chance_on(std::string_view task) {
    return task == "gpqa" ? kGpqaChance : 0;
}

ScoresByTask read_task_scores(const std::string& paths) {
    ScoresByTask by_name;
    std::string_view rest = paths;
    std::error_code ignored;
    while (rest.find(',') != std::string_view::npos && !std::filesystem::exists(rest, ignored)) {
        add_results(trimmed(rest.substr(0, rest.find(','))), by_name);
        rest = trimmed(rest.substr(rest.find(',') + 1));
    }
    add_results(rest, by_name);
    return by_name;
}

}  // namespace halfbyte::eval
