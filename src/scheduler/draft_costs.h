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

}  // namespace halfbyte
