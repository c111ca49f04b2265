#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

namespace halfbyte {

/// Shows how far a job that is counted in bytes has come: a bar on a terminal, an occasional
/// plain line elsewhere. A job that ends quickly shows nothing. Thread-safe.
class Progress {
public:
    using Clock = std::chrono::steady_clock;

    Progress(std::string label, std::uint64_t total_bytes, std::FILE* out = stderr,
             Clock::time_point now = Clock::now());

    /// For a job that is counted in something else, such as "tokens".
    Progress(std::string label, std::uint64_t total, std::string unit);
    ~Progress();

    /// Work was done.
    void add(std::uint64_t bytes, Clock::time_point now = Clock::now());

    /// Moves the bar without counting towards the rate: work found done, or, if negative, lost.
    void skip(std::int64_t bytes);

    /// Takes the bars on stderr off the terminal until their next `add`, to make room for a log
    /// line.
    static void hide_all();

private:
    struct Sample {
        Clock::time_point time;
        std::uint64_t worked;
    };

    void draw(Clock::time_point now);

    const std::string label_;
    const std::uint64_t total_;
    std::FILE* const out_;
    const bool on_terminal_;
    std::string unit_;  // empty for bytes

    std::mutex mutex_;
    std::uint64_t done_ = 0;
    std::uint64_t worked_ = 0;
    std::deque<Sample> samples_;  // one for each recent drawing
    bool shown_ = false;
    std::jthread redrawer_;
};

}  // namespace halfbyte
