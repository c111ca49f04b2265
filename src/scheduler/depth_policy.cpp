#include "scheduler/depth_policy.h"

#include <algorithm>
#include <bit>

namespace halfbyte {
namespace {

constexpr double kFadePerStep = 0.99;

// Where drafts were seldom tried, the chance of the place before counts as this many trials.
constexpr double kPriorTrials = 1;

// What a request is expected to reach once a draft of its own was accepted, whatever others get.
constexpr double kHopedChance = 0.9;
constexpr double kUsualChanceWeight = 0.02;  // of one step

constexpr int kStepsBetweenChanges = 32;

// Drafts that do not pay are tried ever more seldom, until it takes this share of the time.
constexpr double kTrialShare = 0.005;
constexpr double kBackOff = 0.7;  // the share of its steps for which a request waits

std::size_t size_class(int sequences, std::size_t classes) {
    const std::size_t doublings = std::bit_width(static_cast<unsigned>(sequences - 1));
    return std::min(doublings, classes - 1);
}

}  // namespace

void DraftRecord::add_step(bool drafts) {
    ++steps_;
    idle_steps_ = drafts ? 0 : idle_steps_ + 1;
    for (int place = 0; place < kMaxDrafts; ++place) {
        reached_[place] *= kFadePerStep;
        accepted_[place] *= kFadePerStep;
    }
}

int DepthPolicy::choose(const DraftRecord& record, int sequences) const {
    const DraftCosts& costs = costs_[size_class(sequences, costs_.size())];
    const int best = best_depth(record, costs);
    if (best > 0) {
        // Only a change of depth shows what a row costs.
        return (record.steps_ + 1) % kStepsBetweenChanges == 0 ? best - 1 : best;
    }
    const double wait = std::min(kBackOff * record.steps_, (costs.step(1) - 1) / kTrialShare);
    return record.idle_steps_ >= wait ? std::min(1, most_) : 0;
}

int DepthPolicy::best_depth(const DraftRecord& record, const DraftCosts& costs) const {
    int best = 0;
    double best_speed = 1;
    double chance = std::max(usual_chance_, kHopedChance * std::min(record.accepted_[0], 1.0));
    double reach = 1;
    double tokens = 1;

    for (int depth = 1; depth <= most_; ++depth) {
        chance = (record.accepted_[depth - 1] + kPriorTrials * chance) /
                 (record.reached_[depth - 1] + kPriorTrials);
        reach *= chance;
        tokens += reach;
        if (const double speed = tokens / costs.step(depth); speed > best_speed) {
            best = depth;
            best_speed = speed;
        }
    }
    return best;
}

void DepthPolicy::observe_drafts(DraftRecord& record, int drafts, int accepted) {
    for (int place = 0; place < std::min(drafts, accepted + 1); ++place) {
        record.reached_[place] += 1;
        record.accepted_[place] += place < accepted ? 1 : 0;
    }
    if (drafts > 0) {
        usual_chance_ += kUsualChanceWeight * ((accepted > 0 ? 1 : 0) - usual_chance_);
    }
}

void DepthPolicy::observe_time(const TimedStep& step) {
    costs_[size_class(step.sequences, costs_.size())].observe(step);
}

}  // namespace halfbyte
