#pragma once

#include <chrono>
#include <functional>

#include "toolkit/quantize/partial_output.h"

namespace halfbyte {

/// Counts a run's steps, which come in a fixed order, and saves the count now and then.
class Steps {
public:
    /// `should_stop`, if set, is asked after each step.
    Steps(PartialOutput& output, std::function<bool()> should_stop)
        : output_(output), should_stop_(std::move(should_stop)) {}

    /// Takes the next step: calls `work`, which writes `tensor` and any scales of it, unless an
    /// earlier run did. Returns whether it was called.
    bool take(const std::string& tensor, const std::function<void()>& work);

    void save();

private:
    using Clock = std::chrono::steady_clock;

    PartialOutput& output_;
    std::function<bool()> should_stop_;
    std::size_t next_ = 0;
    Clock::time_point last_saved_ = Clock::now();
};

}  // namespace halfbyte
