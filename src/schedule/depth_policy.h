#pragma once

#include <array>

#include "schedule/speculation.h"

namespace halfbyte {

/// Picks the depth that gives the most tokens a second, from measured acceptance and step times.
/// Verifying is not free: in a layer of many experts, every draft reads experts of its own.
class DepthPolicy {
public:
    /// A step in which every sequence continued its output.
    struct TimedStep {
        int sequences = 0;
        int drafts = 0;       // verified, in all
        int draft_steps = 0;  // run by the MTP layer
        double verify_seconds = 0;
        double draft_seconds = 0;
    };

    explicit DepthPolicy(int most) : most_(most) {}

    /// Call it once for each step.
    int choose(int sequences);

    void observe_drafts(int drafts, int accepted);
    void observe_time(const TimedStep& step);

private:
    /// For batches of about one size.
    struct Costs {
        std::array<double, kMaxDrafts + 1> verify{};  // seconds by depth; 0 until measured
        double draft = 0;                             // seconds for one step of drafting
        int last_depth = -1;

        double step_seconds(int depth) const;
        void agree_with(int depth);
    };

    Costs& costs_for(int sequences);
    int best_depth(const Costs& costs) const;
    int explore(int best, const Costs& costs);

    int most_;
    std::array<Costs, 12> costs_;

    // For each place of the chain: how often it was reached, and accepted. Both fade.
    std::array<double, kMaxDrafts> reached_{};
    std::array<double, kMaxDrafts> accepted_{};

    int steps_since_trial_ = 0;
    bool try_deeper_ = false;
};

}  // namespace halfbyte
