#pragma once

#include "toolkit/eval/run.h"

namespace halfbyte::eval {

/// What a comparison needs of one result file, ours or tau2-bench's.
struct TaskScores {
    std::string file;
    std::string task;
    std::string domain;  // only tau2 has them
    std::string model;
    Settings settings;
    std::vector<std::string> metrics;
    Scores scores;

    /// By the answers that were not cut and did not fail. A question with too few lacks its last
    /// metrics, or all.
    Scores whole_scores;

    int answers = 0;
    int truncated = 0;
    int failed = 0;

    /// "gsm8k", or "tau2 airline"
    std::string name() const { return domain.empty() ? task : task + " " + domain; }
};

/// What guessing scores.
double chance_on(std::string_view task);

/// One side of a comparison, by name.
using ScoresByTask = std::map<std::string, TaskScores>;

/// `paths` is a result file, a folder of them, or several of either with commas between.
ScoresByTask read_task_scores(const std::string& paths);

bool is_tau2_result(const Json& json);

/// A task's scores are pass^k, for every k up to the fewest trials that any task has. Where
/// tau2-bench keeps each simulation in a file of its own, those are found beside `path`.
TaskScores parse_tau2_result(const Json& json, const std::filesystem::path& path);

}  // namespace halfbyte::eval
