#include "base/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <set>
#include <utility>

#include "base/format_bytes.h"
#include "base/terminal.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kTerminalInterval{200};
constexpr std::chrono::milliseconds kPipeInterval{5000};
constexpr std::chrono::milliseconds kIdlePipeInterval{30'000};
constexpr std::chrono::seconds kRedrawInterval{1};
constexpr std::size_t kRateSamples = 25;
constexpr std::size_t kWidestBar = 20;

struct LiveJobs {
    std::mutex mutex;
    std::set<Progress*> jobs;  // those that share stderr with the log
};

/// Never destroyed, since a thread may still log while the process exits.
LiveJobs& live() {
    static auto* const jobs = new LiveJobs;
    return *jobs;
}

/// So that a long step is not silent.
void keep_redrawing(const std::stop_token& stop, Progress* job) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    while (!timer.wait_for(lock, stop, kRedrawInterval, [&] { return stop.stop_requested(); })) {
        job->add(0);
    }
}

std::string format_duration(double seconds) {
    const auto whole = static_cast<std::uint64_t>(std::min(seconds + 0.5, 1e9));
    if (whole < 3600) {
        return fmt::format("{}:{:02}", whole / 60, whole % 60);
    }
    return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// Stays short of the last column: a line that wraps cannot be redrawn.
std::string bar_line(const std::string& label, double fraction, const std::string& figures,
                     std::size_t columns) {
    const std::size_t room = columns - std::min(columns, figures.size() + 5);
    const std::size_t shown = std::min(label.size(), room - std::min<std::size_t>(room, 10));
    const std::size_t width = std::min(kWidestBar, room - shown);

    std::string bar(static_cast<std::size_t>(fraction * static_cast<double>(width)), '#');
    bar.resize(width, '-');
    return fmt::format("{} [{}] {}", label.substr(0, shown), bar, figures).substr(0, columns - 1);
}

void write_now(std::FILE* out, const std::string& text) {
    std::fputs(text.c_str(), out);
    std::fflush(out);
}

}  // namespace

Progress::Progress(std::string label, std::uint64_t total_bytes, std::FILE* out,
                   Clock::time_point now)
    : label_(std::move(label)),
      total_(total_bytes),
      out_(out),
      on_terminal_(takes_escape_codes(out)),
      samples_{{now, 0}} {
    if (out == stderr) {
        const std::lock_guard lock(live().mutex);
        live().jobs.insert(this);
        redrawer_ = std::jthread(keep_redrawing, this);
    }
}

Progress::Progress(std::string label, std::uint64_t total, std::string unit)
    : Progress(std::move(label), total) {
    const std::lock_guard lock(mutex_);
    unit_ = std::move(unit);
}

Progress::~Progress() {
    redrawer_ = {};
    const std::lock_guard lock(live().mutex);
    live().jobs.erase(this);
    if (shown_ && on_terminal_) {
        write_now(out_, "\n");
    }
}

void Progress::add(std::uint64_t bytes, Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    const bool finishes = done_ < total_ && done_ + bytes >= total_;
    done_ += bytes;
    worked_ += bytes;

    const bool idle = shown_ && worked_ == samples_.back().worked;
    const auto pipe_interval = idle ? kIdlePipeInterval : kPipeInterval;
    const auto interval = on_terminal_ ? kTerminalInterval : pipe_interval;
    if (now - samples_.back().time >= interval || (finishes && shown_)) {
        draw(now);
    }
}

void Progress::skip(std::int64_t bytes) {
    const std::lock_guard lock(mutex_);
    done_ = std::max<std::int64_t>(0, static_cast<std::int64_t>(done_) + bytes);
}

void Progress::hide_all() {
    const std::lock_guard list_lock(live().mutex);
    for (Progress* job : live().jobs) {
        const std::lock_guard lock(job->mutex_);
        if (job->shown_ && job->on_terminal_) {
            write_now(job->out_, "\r\x1B[K");
            job->shown_ = false;
        }
    }
}

void Progress::draw(Clock::time_point now) {
    // Drawings that showed nothing new would crowd out the samples that give a slow job's rate.
    if (samples_.size() > 1 && samples_.back().worked == samples_[samples_.size() - 2].worked) {
        samples_.pop_back();
    }
    samples_.push_back({now, worked_});
    if (samples_.size() > kRateSamples) {
        samples_.pop_front();
    }
    const std::uint64_t done = std::min(done_, total_);
    const double fraction =
        total_ == 0 ? 1.0 : static_cast<double>(done) / static_cast<double>(total_);
    const std::chrono::duration<double> span = now - samples_.front().time;
    const auto worked = static_cast<double>(worked_ - samples_.front().worked);
    const double rate = span.count() > 0 ? worked / span.count() : 0;

    std::string figures = fmt::format("{}%", static_cast<int>(fraction * 100));
    if (unit_.empty()) {
        figures += fmt::format(" of {}, {}/s", format_bytes(total_),
                               format_bytes(static_cast<std::uint64_t>(rate)));
    } else if (unit_ != "percent") {
        figures = fmt::format("{} of {} {}", done, total_, unit_);
    }

    // A job's first moments say little of its rate.
    if (done < total_ && rate > 0 && (fraction >= 0.01 || span >= kPipeInterval)) {
        figures += ", " + format_duration(static_cast<double>(total_ - done) / rate) + " left";
    } else if (done < total_) {
        figures += ", " + format_duration(span.count()) + " so far";
    }
    if (on_terminal_) {
        const std::string line = bar_line(label_, fraction, figures, terminal_columns(out_));
        write_now(out_, "\r" + line + "\x1B[K");
    } else {
        write_now(out_, label_ + ": " + figures + "\n");
    }
    shown_ = true;
}

}  // namespace halfbyte
