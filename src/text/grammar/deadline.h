#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <stop_token>
#include <string_view>

#include "base/error.h"

namespace halfbyte::grammar {

class OutOfTime : public Error {
public:
    using Error::Error;
};

/// The time that one piece of work may take. It is the processor time of its thread, so a busy
/// machine fails no request.
class Deadline {
public:
    /// `work` begins the error's message, and must be a literal.
    Deadline(std::string_view work, std::chrono::milliseconds limit, std::stop_token left = {});

    /// Throws OutOfTime, or Abandoned once nobody waits for the work.
    void check();

    /// For inner loops. A step is a few nanoseconds of work, and it checks after many.
    void spend(std::size_t steps) {
        unchecked_ += steps;
        if (unchecked_ >= kStepsBetweenChecks) {
            check();
        }
    }

    bool has_passed();

    /// For a part of the work: what is left of this one, up to `most`.
    Deadline part(std::chrono::milliseconds most) const;

private:
    static constexpr std::size_t kStepsBetweenChecks = 2048;

    std::string_view work_;
    std::chrono::milliseconds limit_;
    std::stop_token left_;
    std::size_t unchecked_ = 0;

    // The thread's clock is a system call, so it is read only when the limit could have passed.
    std::optional<std::chrono::nanoseconds> start_;
    std::chrono::steady_clock::time_point earliest_end_;
};

std::chrono::nanoseconds thread_time();

}  // namespace halfbyte::grammar
