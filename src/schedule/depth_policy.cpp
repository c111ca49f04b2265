#include "schedule/depth_policy.h"

#include <algorithm>
#include <bit>

namespace halfbyte {
namespace {

constexpr double kFadePerStep = 0.98;

// Where drafts were seldom tried, the chance of the place before counts as this many trials.
constexpr double kPriorTrials = 0.5;
constexpr double kFirstChance = 0.5;

// Until it is measured, one more row is taken to be cheap, so that it gets tried.
constexpr double kGuessedRowCost = 0.05;

// Drafts that do not pay are tried again so seldom that it takes this share of the time.
constexpr double kProbeShare = 0.005;
constexpr int kStepsBetweenTrials = 32;

/// A factor that moves an estimate toward a measurement. A stall can only make a step slower, so a
/// slow one counts for little.
double correction(double estimate, double measured, double weight) {
    return 1 + weight * (std::min(measured / estimate, 1.3) - 1);
}

}  // namespace

double DepthPolicy::Costs::step_seconds(int depth) const {
    int below = depth;
    while (below > 0 && verify[below] == 0) {
        --below;
    }
    return verify[below] * (1 + kGuessedRowCost * (depth - below)) + depth * draft;
}

/// More rows are never faster, nor dearer than a step for each.
void DepthPolicy::Costs::agree_with(int depth) {
    for (int other = 0; other <= kMaxDrafts; ++other) {
        const double proportional = verify[depth] * (other + 1) / (depth + 1);
        if (verify[other] > 0) {
            verify[other] = std::clamp(verify[other], std::min(verify[depth], proportional),
                                       std::max(verify[depth], proportional));
        }
    }
}

int DepthPolicy::choose(int sequences) {
    for (int i = 0; i < kMaxDrafts; ++i) {
        reached_[i] *= kFadePerStep;
        accepted_[i] *= kFadePerStep;
    }
    const Costs& costs = costs_for(sequences);
    return costs.verify[0] == 0 ? 0 : explore(best_depth(costs), costs);
}

int DepthPolicy::best_depth(const Costs& costs) const {
    int best = 0;
    double best_speed = 1 / costs.step_seconds(0);
    double chance = kFirstChance;
    double reach = 1;
    double tokens = 1;

    // One depth at a time, since a deep step that does not pay is dear.
    for (int depth = 1; depth <= most_; ++depth) {
        chance =
            (accepted_[depth - 1] + kPriorTrials * chance) / (reached_[depth - 1] + kPriorTrials);
        reach *= chance;
        tokens += reach;
        if (const double speed = tokens / costs.step_seconds(depth); speed > best_speed) {
            best = depth;
            best_speed = speed;
        }
        if (costs.verify[depth] == 0) {
            break;
        }
    }
    return best;
}

/// Now and then takes a depth beside the best, or what is known of it would go stale.
int DepthPolicy::explore(int best, const Costs& costs) {
    const double probe_steps = costs.step_seconds(1) / costs.step_seconds(0) - 1;
    const double wait = best == 0 ? probe_steps / kProbeShare : kStepsBetweenTrials;
    if (++steps_since_trial_ < wait) {
        return best;
    }
    steps_since_trial_ = 0;
    try_deeper_ = best == 0 || !try_deeper_;
    return std::min(best + (try_deeper_ ? 1 : -1), most_);
}

void DepthPolicy::observe_drafts(int drafts, int accepted) {
    for (int i = 0; i < std::min(drafts, accepted + 1); ++i) {
        reached_[i] += 1;
        accepted_[i] += i < accepted ? 1 : 0;
    }
}

void DepthPolicy::observe_time(const TimedStep& step) {
    if (step.verify_seconds <= 0) {
        return;
    }
    Costs& costs = costs_for(step.sequences);
    const int depth = (step.drafts + step.sequences / 2) / step.sequences;

    // Steps at one depth show how all costs drift, as contexts grow or the machine gets busy. A
    // change of depth shows how the depths compare.
    double& verify = costs.verify[depth];
    if (verify == 0) {
        verify = step.verify_seconds;
    } else if (depth == costs.last_depth) {
        const double drift = correction(verify, step.verify_seconds, 0.5);
        for (double& seconds : costs.verify) {
            seconds *= drift;
        }
        costs.draft *= drift;
    } else {
        verify *= correction(verify, step.verify_seconds, 0.5);
    }
    costs.agree_with(depth);
    costs.last_depth = depth;

    if (step.draft_steps > 0) {
        const double each = step.draft_seconds / step.draft_steps;
        costs.draft = costs.draft == 0 ? each : costs.draft * correction(costs.draft, each, 0.5);
    }
}

DepthPolicy::Costs& DepthPolicy::costs_for(int sequences) {
    const std::size_t doublings = std::bit_width(static_cast<unsigned>(sequences - 1));
    return costs_[std::min(doublings, costs_.size() - 1)];
}

}  // namespace halfbyte
