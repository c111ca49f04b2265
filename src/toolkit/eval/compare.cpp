#include "toolkit/eval/compare.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <span>

#include "base/error.h"
#include "toolkit/eval/inconclusive.h"
#include "toolkit/eval/statistics.h"

namespace halfbyte::eval {
namespace {

struct TaskPair {
    const TaskScores& baseline;
    const TaskScores& candidate;
};

/// One metric's values on the questions that both sides answered.
struct PairedValues {
    Domains baseline;
    Domains candidate;
    Domains difference;
};

PairedValues pair_values(std::span<const TaskPair> pairs, const std::string& metric,
                         Scores TaskScores::* which = &TaskScores::scores) {
    PairedValues values;
    for (const auto& [baseline, candidate] : pairs) {
        const auto score_in = [&](const TaskScores& result, const std::string& question) {
            const auto found = (result.*which).find(question);
            const std::size_t index =
                std::ranges::find(result.metrics, metric) - result.metrics.begin();
            return found != (result.*which).end() && index < found->second.size()
                       ? std::optional(found->second[index])
                       : std::nullopt;
        };
        values.baseline.emplace_back();
        values.candidate.emplace_back();
        values.difference.emplace_back();
        for (const auto& [question, scores] : baseline.scores) {
            const std::optional<double> before = score_in(baseline, question);
            const std::optional<double> after = score_in(candidate, question);
            if (before && after) {
                values.baseline.back().push_back(*before);
                values.candidate.back().push_back(*after);
                values.difference.back().push_back(*after - *before);
            }
        }
    }
    return values;
}

ComparedRow make_row(std::span<const TaskPair> pairs, const std::string& metric) {
    const PairedValues values = pair_values(pairs, metric);
    ComparedRow row = {
        .task = pairs[0].baseline.task,
        .domain = pairs.size() == 1 ? pairs[0].baseline.domain : "macro mean",
        .metric = metric,
        .baseline = estimate_score(values.baseline),
        .candidate = estimate_score(values.candidate),
        .difference = estimate_difference(values.difference),
    };
    for (const std::vector<double>& domain : values.difference) {
        for (const double difference : domain) {
            ++row.questions;
            row.gained += difference > 0 ? 1 : 0;
            row.lost += difference < 0 ? 1 : 0;
        }
    }
    return row;
}

std::vector<std::string> shared_metrics(std::span<const TaskPair> pairs) {
    std::vector<std::string> metrics = pairs[0].baseline.metrics;
    for (const TaskPair& pair : pairs) {
        std::erase_if(metrics, [&](const std::string& metric) {
            return std::ranges::count(pair.baseline.metrics, metric) == 0 ||
                   std::ranges::count(pair.candidate.metrics, metric) == 0;
        });
    }
    if (metrics.empty()) {
        fail("the results of {} share no metric", pairs[0].baseline.task);
    }
    return metrics;
}

void add_rows(std::span<const TaskPair> pairs, std::vector<ComparedRow>& rows) {
    for (const std::string& metric : shared_metrics(pairs)) {
        rows.push_back(make_row(pairs, metric));
    }
}

/// Where the baseline's answer was cut or failed, the candidate cannot lose, and may gain.
bool holds_on_whole_answers(std::span<const TaskPair> pairs, const std::string& metric,
                            double margin) {
    const Domains differences = pair_values(pairs, metric, &TaskScores::whole_scores).difference;
    return std::ranges::none_of(differences, &std::vector<double>::empty) &&
           estimate_difference(differences).low > -margin;
}

/// Why a candidate that was not found worse might be so all the same. Empty if there is no cause,
/// or none but the number of questions.
std::string cause_of_doubt(std::span<const TaskPair> pairs, const ComparedRow& row, double margin) {
    std::vector<TaskScores> baseline;
    std::ranges::transform(pairs, std::back_inserter(baseline),
                           [](const TaskPair& pair) { return pair.baseline; });
    std::string doubt =
        doubt_of_baseline(row, baseline, pair_values(pairs, row.metric).baseline, margin);
    if (!doubt.empty()) {
        return doubt;
    }
    if (row.difference.low > -margin && !holds_on_whole_answers(pairs, row.metric, margin)) {
        return "The candidate passes only with the answers that were cut or failed. Give both "
               "sides room for whole answers, or ask more questions.";
    }
    return "";
}

Judgement judge(std::span<const TaskPair> pairs, const std::string& asked, double margin) {
    const std::vector<std::string> metrics = shared_metrics(pairs);
    const std::string& metric = std::ranges::count(metrics, asked) > 0 ? asked : metrics[0];

    Judgement judgement = {.row = make_row(pairs, metric)};
    if (judgement.row.difference.high < -margin) {
        judgement.verdict = Verdict::worse;
        return judgement;
    }
    judgement.reason = cause_of_doubt(pairs, judgement.row, margin);
    if (!judgement.reason.empty()) {
        judgement.verdict = Verdict::inconclusive;
    } else if (judgement.row.difference.low <= -margin) {
        const Domains differences = pair_values(pairs, metric).difference;
        judgement.verdict = Verdict::too_few_questions;
        judgement.needed = questions_needed(differences, margin);
        judgement.needed_if_equal = questions_needed_if_equal(differences, margin);
    }
    return judgement;
}

/// A gate must not pass on a task that one side lacks.
void check_covers(const ScoresByTask& side, std::string_view side_name, const ScoresByTask& other) {
    for (const auto& [name, result] : other) {
        if (!side.contains(name)) {
            fail("the {} has no result of {} to set against {}", side_name, name, result.file);
        }
    }
}

void check_pair(const TaskPair& pair, std::vector<std::string>& warnings) {
    const TaskScores& baseline = pair.baseline;
    const TaskScores& candidate = pair.candidate;
    const std::size_t shared = std::ranges::count_if(
        baseline.scores, [&](const auto& entry) { return candidate.scores.contains(entry.first); });
    if (shared == 0) {
        fail("{} and {} share no question", baseline.file, candidate.file);
    }
    if (shared < std::max(baseline.scores.size(), candidate.scores.size())) {
        warnings.push_back(fmt::format(
            "{}: the baseline has {} questions and the candidate {}; only the {} in both count",
            baseline.name(), baseline.scores.size(), candidate.scores.size(), shared));
    }
    if (const auto difference = find_difference(baseline.settings, "the baseline",
                                                candidate.settings, "the candidate")) {
        warnings.push_back(fmt::format("{}: the runs differ in more than the model: {}",
                                       baseline.name(), *difference));
    }
    if (baseline.failed > 0) {
        warnings.push_back(
            fmt::format("{}: {} of the baseline's answers failed, which flatters the candidate",
                        baseline.name(), baseline.failed));
    }
}

}  // namespace

Comparison compare(ScoresByTask baseline, ScoresByTask candidate, double margin,
                   const std::string& metric) {
    check_covers(candidate, "candidate", baseline);
    check_covers(baseline, "baseline", candidate);
    Comparison comparison = {std::move(baseline), std::move(candidate), margin};

    std::map<std::string, std::vector<TaskPair>> tasks;
    for (const auto& [name, result] : comparison.baseline) {
        const TaskPair pair = {result, comparison.candidate.at(name)};
        check_pair(pair, comparison.warnings);
        tasks[result.task].push_back(pair);
    }

    bool metric_used = metric.empty();
    for (const auto& [task, pairs] : tasks) {
        for (const TaskPair& pair : pairs) {
            add_rows({&pair, 1}, comparison.rows);
        }
        if (pairs.size() > 1) {
            add_rows(pairs, comparison.rows);
        }
        const Judgement& judgement =
            comparison.judgements.emplace_back(judge(pairs, metric, margin));
        comparison.verdict = std::max(comparison.verdict, judgement.verdict);
        metric_used = metric_used || judgement.row.metric == metric;
    }
    if (!metric_used) {
        fail("--metric is {}, which no task has on both sides; leave it out to see them all",
             metric);
    }
    return comparison;
}

}  // namespace halfbyte::eval
