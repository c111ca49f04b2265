#include <array>

#include "base/json_fields.h"
#include "toolkit/common/text_table.h"
#include "toolkit/eval/compare.h"

namespace halfbyte::eval {
namespace {

// In the order of `Verdict`.
constexpr std::array kVerdictWords = {"no worse", "too few questions to tell", "inconclusive",
                                      "worse"};
constexpr std::array kVerdictNames = {"no_worse", "too_few_questions", "inconclusive", "worse"};

std::string name_of(const ComparedRow& row) {
    return row.domain.empty() ? row.task : row.task + " " + row.domain;
}

std::string format_sources(const Comparison& comparison) {
    TextTable table = {{"Side", "Task", "Model", "Answers", "Truncated", "Failed"}};
    for (const auto* side : {&comparison.baseline, &comparison.candidate}) {
        for (const auto& [name, result] : *side) {
            std::string model = result.model;
            if (result.settings.contains("customer")) {
                model += ", with " + result.settings.at("customer") + " as the customer";
            }
            if (result.settings.contains("commit")) {
                model += ", at " + result.settings.at("commit").substr(0, 7);
            }
            table.push_back({side == &comparison.baseline ? "Baseline" : "Candidate", name, model,
                             std::to_string(result.answers), std::to_string(result.truncated),
                             std::to_string(result.failed)});
        }
    }
    return format_table(table);
}

std::string format_rows(const std::vector<ComparedRow>& rows) {
    TextTable table = {{"Task", "Metric", "Questions", "Baseline", "Candidate",
                        "Difference (95% interval)", "Gained", "Lost"}};
    for (const ComparedRow& row : rows) {
        table.push_back({name_of(row), row.metric, std::to_string(row.questions),
                         format_estimate(row.baseline), format_estimate(row.candidate),
                         format_difference(row.difference), std::to_string(row.gained),
                         std::to_string(row.lost)});
    }
    return format_table(table);
}

std::string format_need(const Judgement& judgement) {
    std::string text;
    if (judgement.row.difference.high < 0) {
        text += "  The candidate is lower, but perhaps by less than the margin.\n";
    }
    if (judgement.needed) {
        text += fmt::format("  About {} questions would do, if the difference is as measured.\n",
                            *judgement.needed);
    } else {
        text +=
            "  No number of questions would do if the difference is as measured: it is at the "
            "margin.\n";
    }
    if (judgement.needed_if_equal && judgement.needed_if_equal != judgement.needed) {
        text += fmt::format("  About {} questions would do, if the two are in truth equal.\n",
                            *judgement.needed_if_equal);
    }
    return text;
}

Json row_json(const ComparedRow& row) {
    Json json;
    json["task"] = row.task;
    json["domain"] = row.domain.empty() ? Json() : Json(row.domain);
    json["metric"] = row.metric;
    json["questions"] = row.questions;
    json["baseline"] = row.baseline;
    json["candidate"] = row.candidate;
    json["difference"] = row.difference;
    json["gained"] = row.gained;
    json["lost"] = row.lost;
    return json;
}

Json judgement_json(const Judgement& judgement) {
    Json json = row_json(judgement.row);
    json["verdict"] = kVerdictNames[static_cast<int>(judgement.verdict)];
    json["reason"] = judgement.reason.empty() ? Json() : Json(judgement.reason);
    json["questions_needed"] = or_null(judgement.needed);
    json["questions_needed_if_equal"] = or_null(judgement.needed_if_equal);
    return json;
}

Json side_json(const ScoresByTask& results) {
    Json side;
    for (const auto& [name, result] : results) {
        Json json;
        json["file"] = result.file;
        json["task"] = result.task;
        json["domain"] = result.domain.empty() ? Json() : Json(result.domain);
        json["model"] = result.model;
        json["settings"] = result.settings;
        json["answers"] = result.answers;
        json["truncated"] = result.truncated;
        json["failed"] = result.failed;
        side.push_back(std::move(json));
    }
    return side;
}

}  // namespace

std::string format_comparison(const Comparison& comparison) {
    std::string text = format_sources(comparison) + "\n" + format_rows(comparison.rows) + "\n";
    for (const std::string& warning : comparison.warnings) {
        text += "Warning: " + warning + "\n";
    }
    for (const Judgement& judgement : comparison.judgements) {
        text += fmt::format("Verdict on {}, {}, at a margin of {}: {}\n", name_of(judgement.row),
                            judgement.row.metric, comparison.margin,
                            kVerdictWords[static_cast<int>(judgement.verdict)]);
        if (judgement.verdict == Verdict::too_few_questions) {
            text += format_need(judgement);
        } else if (judgement.verdict == Verdict::inconclusive) {
            text += "  " + judgement.reason + "\n";
        }
    }
    if (comparison.judgements.size() > 1) {
        text += fmt::format("Verdict on all: {}\n",
                            kVerdictWords[static_cast<int>(comparison.verdict)]);
    }
    return text;
}

void write_comparison(const std::filesystem::path& path, const Comparison& comparison) {
    Json json = new_task_result("compare");
    json["verdict"] = kVerdictNames[static_cast<int>(comparison.verdict)];
    json["margin"] = comparison.margin;
    json["baseline"] = side_json(comparison.baseline);
    json["candidate"] = side_json(comparison.candidate);
    for (const ComparedRow& row : comparison.rows) {
        json["rows"].push_back(row_json(row));
    }
    for (const Judgement& judgement : comparison.judgements) {
        json["verdicts"].push_back(judgement_json(judgement));
    }
    json["warnings"] = comparison.warnings;
    write_json_file(path, json);
}

}  // namespace halfbyte::eval
