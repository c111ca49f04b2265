#pragma once

#include "toolkit/eval/task_scores.h"

namespace halfbyte::eval {

/// From best to worst.
enum class Verdict { no_worse, too_few_questions, inconclusive, worse };

struct ComparedRow {
    std::string task;
    std::string domain;  // "macro mean" for that of several
    std::string metric;
    int questions = 0;
    Estimate baseline;
    Estimate candidate;
    Estimate difference;  // candidate less baseline
    int gained = 0;       // questions on which the candidate scores more
    int lost = 0;
};

/// The verdict on one task.
struct Judgement {
    ComparedRow row;
    Verdict verdict = Verdict::no_worse;
    std::string reason;  // if it is inconclusive

    // With too few questions, how many would do in all.
    std::optional<std::int64_t> needed;
    std::optional<std::int64_t> needed_if_equal;
};

struct Comparison {
    ScoresByTask baseline;
    ScoresByTask candidate;
    double margin = 0;
    std::vector<ComparedRow> rows;
    std::vector<Judgement> judgements;
    std::vector<std::string> warnings;
    Verdict verdict = Verdict::no_worse;  // the worst of any task
};

/// Judges each task by `metric` if it has one of that name, and else by its first.
Comparison compare(ScoresByTask baseline, ScoresByTask candidate, double margin,
                   const std::string& metric);

std::string format_comparison(const Comparison& comparison);
void write_comparison(const std::filesystem::path& path, const Comparison& comparison);

}  // namespace halfbyte::eval
