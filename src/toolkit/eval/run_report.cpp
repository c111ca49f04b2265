#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "toolkit/common/text_table.h"
#include "toolkit/eval/run.h"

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
