#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "toolkit/eval/estimate.h"
#include "toolkit/eval/task.h"

namespace halfbyte::eval {

/// Only an answer that came whole can be right.
enum class AnswerFinish { whole, truncated, failed };

struct GradedAnswer {
    std::string question;  // its id
    int repeat = 0;
    std::optional<Placement> placement;
    std::string expected;

    AnswerFinish finish = AnswerFinish::whole;
    std::vector<Grade> grades;  // one for each metric
    int prompt_tokens = 0;
    int completion_tokens = 0;
    std::string error;
    std::string response;  // empty for a secret task
};

/// One model's answers to one task.
struct TaskRun {
    std::string task;
    std::string model;
    Settings system;    // how the model was served
    Settings settings;  // how it was asked
    std::vector<std::string> metrics;
    std::vector<GradedAnswer> answers;

    int count(AnswerFinish finish) const;
};

/// For each question, its share of right answers by each metric.
using Scores = std::map<std::string, std::vector<double>>;

Scores score_questions(const TaskRun& run);
Estimate accuracy(const Scores& scores, std::size_t metric);

struct Tally {
    int correct = 0;
    int answers = 0;
};

std::map<Placement, Tally> tally_placements(const TaskRun& run);

/// The first setting that differs, in words such as: shots is 5 in A and 0 in B.
std::optional<std::string> find_difference(const Settings& one, std::string_view one_name,
                                           const Settings& other, std::string_view other_name);

/// The table that a finished run prints.
std::string format_run(const TaskRun& run);

}  // namespace halfbyte::eval
