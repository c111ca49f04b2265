#include "toolkit/eval/run.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "toolkit/common/text_table.h"
#include "toolkit/eval/statistics.h"

namespace halfbyte::eval {
namespace {

constexpr std::size_t kCausesShown = 5;

std::string format_placements(const TaskRun& run) {
    const std::map<Placement, Tally> tallies = tally_placements(run);
    std::set<int> lengths;
    std::set<int> depths;
    for (const auto& [placement, tally] : tallies) {
        lengths.insert(placement.length);
        depths.insert(placement.depth);
    }

    TextTable table = {{"Tokens \\ depth"}};
    for (const int depth : depths) {
        table[0].push_back(fmt::format("{}%", depth));
    }
    for (const int length : lengths) {
        std::vector<std::string> row = {std::to_string(length)};
        for (const int depth : depths) {
            const auto found = tallies.find({length, depth});
            const Tally tally = found == tallies.end() ? Tally{} : found->second;
            row.push_back(fmt::format("{}/{}", tally.correct, tally.answers));
        }
        table.push_back(std::move(row));
    }
    return tallies.empty() ? "" : "\n" + format_table(table);
}

std::string format_losses(const TaskRun& run) {
    std::map<std::string, int> causes;
    for (const GradedAnswer& answer : run.answers) {
        if (answer.finish == AnswerFinish::failed) {
            ++causes[answer.error];
        }
    }
    std::string text =
        fmt::format("\nCounted as wrong: {} truncated, {} failed\n",
                    run.count(AnswerFinish::truncated), run.count(AnswerFinish::failed));
    std::size_t shown = 0;
    for (const auto& [cause, count] : causes) {
        if (shown++ == kCausesShown) {
            return text + fmt::format("  and {} more causes\n", causes.size() - kCausesShown);
        }
        text += fmt::format("  {} x {}\n", count, cause);
    }
    return text;
}

}  // namespace

int TaskRun::count(AnswerFinish finish) const {
    return static_cast<int>(std::ranges::count(answers, finish, &GradedAnswer::finish));
}

Scores score_questions(const TaskRun& run) {
    Scores scores;
    std::map<std::string, int> repeats;
    for (const GradedAnswer& answer : run.answers) {
        ++repeats[answer.question];
        std::vector<double>& right = scores[answer.question];
        right.resize(run.metrics.size());
        for (std::size_t metric = 0; metric < right.size(); ++metric) {
            right[metric] += answer.grades[metric].correct ? 1 : 0;
        }
    }
    for (auto& [question, right] : scores) {
        for (double& share : right) {
            share /= repeats[question];
        }
    }
    return scores;
}

Estimate accuracy(const Scores& scores, std::size_t metric) {
    std::vector<double> values;
    for (const auto& [question, shares] : scores) {
        values.push_back(shares[metric]);
    }
    return estimate_score({values});
}

std::map<Placement, Tally> tally_placements(const TaskRun& run) {
    std::map<Placement, Tally> tallies;
    for (const GradedAnswer& answer : run.answers) {
        if (answer.placement) {
            Tally& tally = tallies[*answer.placement];
            tally.correct += answer.grades[0].correct ? 1 : 0;
            ++tally.answers;
        }
    }
    return tallies;
}

std::optional<std::string> find_difference(const Settings& one, std::string_view one_name,
                                           const Settings& other, std::string_view other_name) {
    const auto value = [](const Settings& settings, const std::string& name) {
        return settings.contains(name) ? settings.at(name) : "not set";
    };
    for (const Settings* settings : {&one, &other}) {
        for (const auto& [name, ignored] : *settings) {
            if (value(one, name) != value(other, name)) {
                return fmt::format("{} is {} in {} and {} in {}", name, value(one, name), one_name,
                                   value(other, name), other_name);
            }
        }
    }
    return std::nullopt;
}

std::string format_run(const TaskRun& run) {
    const Scores scores = score_questions(run);

    TextTable table = {{"Metric", "Accuracy (95% interval)", "No answer found"}};
    for (std::size_t metric = 0; metric < run.metrics.size(); ++metric) {
        const auto unread = std::ranges::count_if(run.answers, [&](const GradedAnswer& answer) {
            return answer.finish == AnswerFinish::whole && !answer.grades[metric].extracted;
        });
        table.push_back({run.metrics[metric], format_estimate(accuracy(scores, metric)),
                         std::to_string(unread)});
    }
    return fmt::format("{} on {}: {} questions, {} answers\n\n{}{}{}", run.task,
                       with_activations(run.model, run.system), scores.size(), run.answers.size(),
                       format_table(table), format_placements(run), format_losses(run));
}

}  // namespace halfbyte::eval
