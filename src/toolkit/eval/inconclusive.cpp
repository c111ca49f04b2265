#include "toolkit/eval/inconclusive.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace halfbyte::eval {
namespace {

/// Whether a candidate that only guessed would have been found worse.
bool could_fail(Domains baseline, double chance, double margin) {
    for (std::vector<double>& domain : baseline) {
        for (double& score : domain) {
            score = chance - score;
        }
    }
    return estimate_difference(baseline).high < -margin;
}

/// The baseline's scores if each question was right or wrong, which is the widest that they spread.
Domains all_or_nothing(const ComparedRow& row) {
    constexpr int kMostQuestions = 1'000'000;  // the count comes from a file
    const int questions = std::clamp(row.questions, 1, kMostQuestions);
    std::vector<double> scores(questions);
    std::fill_n(scores.begin(), std::lround(std::clamp(row.baseline.value, 0.0, 1.0) * questions),
                1.0);
    return {scores};
}

/// Of the answers that were cut or failed, as a mean over the domains.
double lost_share(std::span<const TaskScores> results) {
    double share = 0;
    for (const TaskScores& result : results) {
        share += (static_cast<double>(result.truncated) + result.failed) /
                 std::max(result.answers, 1) / static_cast<double>(results.size());
    }
    return share;
}

}  // namespace

std::string doubt_of_baseline(const ComparedRow& row, std::span<const TaskScores> baseline,
                              const Domains& scores, double margin) {
    for (const TaskScores& result : baseline) {
        const std::int64_t lost = std::int64_t{result.truncated} + result.failed;
        if (2 * lost >= result.answers) {
            return fmt::format(
                "{} of the baseline's {} answers were cut or failed, and can show no loss. Give it "
                "room for whole answers.",
                lost, result.answers);
        }
    }

    const double chance = chance_on(row.task);
    const bool passes = row.difference.low > -margin;
    if (row.baseline.value - chance > margin && (!passes || could_fail(scores, chance, margin))) {
        return "";
    }
    return fmt::format(
        "The baseline scores {:.3f}, so even a candidate that {} would not be found worse. Use "
        "questions or a metric on which the baseline does better.",
        row.baseline.value, chance > 0 ? "only guessed" : "was never right");
}

std::string doubt_from_totals(const ComparedRow& row, std::span<const TaskScores> baseline,
                              std::span<const TaskScores> candidate, double margin) {
    std::string doubt = doubt_of_baseline(row, baseline, all_or_nothing(row), margin);
    if (!doubt.empty()) {
        return doubt;
    }
    // At worst, the candidate gained wherever the baseline's answer was lost.
    const double whole = 1 - lost_share(baseline) - lost_share(candidate);
    if (row.difference.low > -margin &&
        row.difference.low - lost_share(baseline) <= -margin * whole) {
        return "The candidate may have passed only with the answers that were cut or failed. Run "
               "`eval compare` again to tell.";
    }
    return "";
}

}  // namespace halfbyte::eval
