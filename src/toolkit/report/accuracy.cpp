#include "toolkit/report/accuracy.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/json_fields.h"
#include "toolkit/eval/inconclusive.h"
#include "toolkit/eval/result_file.h"
#include "toolkit/report/cells.h"

namespace halfbyte::report {
namespace {

using eval::Estimate;

std::string count_at(const Json& json, const char* name) {
    return std::to_string(field<std::int64_t>(json, name));
}

std::string model_of_side(const Json& comparison, const char* side) {
    const std::vector<Json> files = field<std::vector<Json>>(comparison, side);
    return files.empty() ? "" : field_or<std::string>(files.front(), "model");
}

/// A dash if the row was not judged.
std::string verdict_on(const Json& row, const std::vector<Json>& verdicts) {
    for (const Json& judged : verdicts) {
        const auto same = [&](const char* name) {
            return member(judged, name) == member(row, name);
        };
        if (same("task") && same("domain") && same("metric")) {
            return words_at(judged, "verdict");
        }
    }
    return "-";
}

std::vector<eval::TaskScores> counts_of_side(const Json& comparison, const char* side,
                                             const std::string& task) {
    std::vector<eval::TaskScores> counts;
    for (const Json& file : field<std::vector<Json>>(comparison, side)) {
        if (text_at(file, "task") == task) {
            eval::TaskScores& scores = counts.emplace_back();
            scores.answers = field<int>(file, "answers");
            scores.truncated = field<int>(file, "truncated");
            scores.failed = field<int>(file, "failed");
        }
    }
    return counts;
}

/// Release 0.1.0, whose verdicts have no "reason", never asked whether the candidate could fail.
void judge_again(const Json& comparison, Json& judged) {
    if (judged.contains("reason") || text_at(judged, "verdict") == "worse") {
        return;
    }
    const eval::ComparedRow row = {.task = text_at(judged, "task"),
                                   .questions = field<int>(judged, "questions"),
                                   .baseline = field<Estimate>(judged, "baseline"),
                                   .difference = field<Estimate>(judged, "difference")};
    const std::string reason = eval::doubt_from_totals(
        row, counts_of_side(comparison, "baseline", row.task),
        counts_of_side(comparison, "candidate", row.task), field<double>(comparison, "margin"));
    if (!reason.empty()) {
        judged["verdict"] = "inconclusive";
        judged["reason"] = reason;
    }
}

std::string measured_model(const Json& json, const char* name, const char* settings) {
    return eval::with_activations(text_at(json, name), field_or<eval::Settings>(json, settings));
}

}  // namespace

void AccuracyResults::add(const Json& json, const std::string& name) {
    const std::string task = text_at(json, "task");
    if (task == "compare") {
        add_comparison(json);
    } else if (task == "kl") {
        add_divergence(json);
    } else {
        add_scores(json, name);
    }
}

void AccuracyResults::add_scores(const Json& json, const std::string& name) {
    const Json summary = field<Json>(json, "summary");
    for (const std::string& metric : field<std::vector<std::string>>(json, "metrics")) {
        const auto score = field<Estimate>(member(summary, "accuracy"), metric);
        score_chart_.rows.emplace_back(joined({name, metric}), score);
        scores_.rows.push_back({name, measured_model(json, "model", "system"),
                                text_at(json, "task"), metric, count_at(summary, "questions"),
                                count_at(summary, "truncated"), count_at(summary, "failed"),
                                eval::format_estimate(score)});
    }
}

void AccuracyResults::add_comparison(const Json& json) {
    const std::string models =
        model_of_side(json, "candidate") + " against " + model_of_side(json, "baseline");
    const auto margin = field<double>(json, "margin");

    auto verdicts = field<std::vector<Json>>(json, "verdicts");
    for (Json& judged : verdicts) {
        judge_again(json, judged);
        if (const auto reason = field_or<std::string>(judged, "reason"); !reason.empty()) {
            warnings_.push_back(
                fmt::format("{}, on {}: {}", models, text_at(judged, "task"), reason));
        }
    }
    std::ranges::move(field<std::vector<std::string>>(json, "warnings"),
                      std::back_inserter(warnings_));

    for (const Json& row : field<std::vector<Json>>(json, "rows")) {
        const auto domain = field_or<std::string>(row, "domain");
        const std::string task = text_at(row, "task") + (domain.empty() ? "" : " " + domain);
        const std::string metric = text_at(row, "metric");
        const auto difference = field<Estimate>(row, "difference");
        differences_.rows.push_back({models, task, metric, count_at(row, "questions"),
                                     fmt::format("{:.3f}", field<Estimate>(row, "baseline").value),
                                     fmt::format("{:.3f}", field<Estimate>(row, "candidate").value),
                                     eval::format_difference(difference), fmt::format("{}", margin),
                                     verdict_on(row, verdicts)});

        if (difference_charts_.empty() || difference_charts_.back().title != models ||
            difference_charts_.back().margin != -margin) {
            difference_charts_.push_back({models, "candidate less baseline, paired", {}, -margin});
        }
        difference_charts_.back().rows.emplace_back(joined({task, metric}), difference);
    }
}

void AccuracyResults::add_divergence(const Json& json) {
    const auto kl = field<Estimate>(json, "mean_kl");
    divergences_.rows.push_back({measured_model(json, "candidate", "settings"),
                                 text_at(json, "baseline"), count_at(json, "tokens"),
                                 fmt::format("{} ({} to {})", format_figure(kl.value),
                                             format_figure(kl.low), format_figure(kl.high)),
                                 eval::format_estimate(field<Estimate>(json, "top1_agreement")),
                                 eval::format_estimate(field<Estimate>(json, "perplexity_ratio"))});
}

Section AccuracyResults::section() const {
    Section section = {"Accuracy, with 95% intervals"};
    Charts charts = {{difference_charts_.begin(), difference_charts_.end()}};
    if (!score_chart_.rows.empty()) {
        charts.charts.emplace(charts.charts.begin(), score_chart_);
    }
    if (!charts.charts.empty()) {
        section.blocks.emplace_back(std::move(charts));
    }

    section.add_table(scores_);
    section.add_table(differences_);
    section.add_table(divergences_);
    section.add_warnings(warnings_);
    return section;
}

}  // namespace halfbyte::report
