#include <algorithm>
#include <cmath>

#include "scheduler/depth_policy.h"

namespace halfbyte {
namespace {

constexpr double kLearningRate = 0.3;
constexpr double kLargestError = 0.4;  // that one step can show, as a share of its time
constexpr double kUnmeasuredFade = 0.999;

// A row is never dearer than a step of its own.
constexpr double kDearestRow = 1;
constexpr double kDearestDraftStep = 4;

double mean_depth(const TimedStep& step) {
    return static_cast<double>(step.drafts) / step.sequences;
}

/// How much of this place a chain of this depth fills.
double share_of(int place, double depth) {
    return std::clamp(depth - place, 0.0, 1.0);
}

double bounded(double error) {
    return std::clamp(error, -kLargestError, kLargestError);
}

}  // namespace

double DraftCosts::Places::total(double depth) const {
    double sum = 0;
    for (int place = 0; place < kMaxDrafts; ++place) {
        sum += share_of(place, depth) * costs_[place];
    }
    return sum;
}

/// `error` is what `total(to) - total(from)` fell short by. The places between share it.
void DraftCosts::Places::correct(double from, double to, double error, double most) {
    const double each = kLearningRate * error / std::max(std::abs(to - from), 1.0);
    for (int place = 0; place < kMaxDrafts; ++place) {
        const double share = share_of(place, to) - share_of(place, from);
        costs_[place] = std::clamp(costs_[place] + share * each, 0.0, most);
    }
}

void DraftCosts::Places::fade_beyond(double depth) {
    for (int place = static_cast<int>(std::ceil(depth)); place < kMaxDrafts; ++place) {
        costs_[place] *= kUnmeasuredFade;
    }
}

void DraftCosts::observe(const TimedStep& step) {
    if (step.verify_seconds <= 0) {
        return;
    }
    const double depth = mean_depth(step);
    const double verify = 1 + rows_.total(depth);

    if (last_.sequences == step.sequences) {
        const double last_depth = mean_depth(last_);
        const double last_verify = 1 + rows_.total(last_depth);
        const double surprise =
            std::log(step.verify_seconds / last_.verify_seconds * last_verify / verify);
        rows_.correct(last_depth, depth, bounded(surprise) * std::sqrt(verify * last_verify),
                      kDearestRow);
    }
    last_ = step;

    const double drafting = drafting_.total(step.draft_steps);
    const double measured = verify * step.draft_seconds / step.verify_seconds;
    const double whole = verify + drafting;
    drafting_.correct(0, step.draft_steps, bounded((measured - drafting) / whole) * whole,
                      kDearestDraftStep);

    rows_.fade_beyond(depth);
    drafting_.fade_beyond(step.draft_steps);
}

}  // namespace halfbyte
