#pragma once

#include <array>

#include "scheduler/speculation.h"

namespace halfbyte {

/// A step in which every sequence continued its output.
struct TimedStep {
    int sequences = 0;
    int drafts = 0;       // verified, in all
    int draft_steps = 0;  // run by the MTP layer
    double verify_seconds = 0;
    double draft_seconds = 0;
};

/// What drafts cost in batches of about one size, in steps without any. Verifying is not free: in a
/// layer of many experts, every draft reads experts of its own.
///
/// It holds only ratios, since times drift as contexts grow. They start low and move by bounded
/// steps, and fade where they are not measured, so that no stall can keep drafts from being tried.
class DraftCosts {
public:
    /// Of a step that makes and verifies this many for each sequence.
    double step(int depth) const { return 1 + rows_.total(depth) + drafting_.total(depth); }

    void observe(const TimedStep& step);

private:
    /// What each place of a chain adds. A batch's mean depth may lie between two places.
    class Places {
    public:
        double total(double depth) const;
        void correct(double from, double to, double error, double most);
        void fade_beyond(double depth);

    private:
        std::array<double, kMaxDrafts> costs_{};
    };

    Places rows_;
    Places drafting_;
    TimedStep last_;
};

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
