#pragma once

#include "toolkit/eval/task_scores.h"

namespace halfbyte::eval {

bool is_tau2_result(const Json& json);

/// A task's scores are pass^k, for every k up to the fewest trials that any task has. Where
/// tau2-bench keeps each simulation in a file of its own, those are found beside `path`.
TaskScores parse_tau2_result(const Json& json, const std::filesystem::path& path);

}  // namespace halfbyte::eval
