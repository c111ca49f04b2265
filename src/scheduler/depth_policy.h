#pragma once

#include <array>

#include "scheduler/draft_costs.h"

namespace halfbyte {

/// How one request's drafts have fared of late.
class DraftRecord {
public:
    /// Call it for each step that is planned.
    void add_step(bool drafts);

private:
    friend class DepthPolicy;

    // For each place of the chain: how often it was reached, and accepted. Both fade.
    std::array<double, kMaxDrafts> reached_{};
    std::array<double, kMaxDrafts> accepted_{};

    int steps_ = 0;
    int idle_steps_ = 0;  // since it last had drafts
};

/// Gives each request the depth with the most tokens a second, were the whole batch like it.
///
/// Acceptance depends on the text, so a request is judged by its own drafts. Those of others can
/// raise the depth at which it starts, but never keep it from drafting.
class DepthPolicy {
public:
    explicit DepthPolicy(int most) : most_(most) {}

    int choose(const DraftRecord& record, int sequences) const;

    void observe_drafts(DraftRecord& record, int drafts, int accepted);
    void observe_time(const TimedStep& step);

private:
    int best_depth(const DraftRecord& record, const DraftCosts& costs) const;

    int most_;
    std::array<DraftCosts, 12> costs_;  // by the batch's size, in doublings
    double usual_chance_ = 0.5;         // that a first draft is accepted, in all recent requests
};

}  // namespace halfbyte
