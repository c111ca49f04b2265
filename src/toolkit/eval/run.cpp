#include "toolkit/eval/run.h"

#include <fmt/core.h>

#include <algorithm>

#include "toolkit/eval/statistics.h"

namespace halfbyte::eval {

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

}  // namespace halfbyte::eval
