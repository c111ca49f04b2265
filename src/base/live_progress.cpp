#include "base/live_progress.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/progress.h"

namespace halfbyte {
namespace {

constexpr std::chrono::seconds kRedrawInterval{1};

struct LiveJobs {
    std::mutex mutex;
    std::map<Progress*, std::jthread> redrawers;
};

/// Never destroyed, since a thread may still log while the process exits.
LiveJobs& live_jobs() {
    static auto* const jobs = new LiveJobs;
    return *jobs;
}

void keep_redrawing(const std::stop_token& stop, Progress* job) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any alarm;
    while (!alarm.wait_for(lock, stop, kRedrawInterval, [&] { return stop.stop_requested(); })) {
        job->add(0);
    }
}

}  // namespace

void begin_live_progress(Progress& job) {
    const std::lock_guard lock(live_jobs().mutex);
    live_jobs().redrawers.try_emplace(&job, keep_redrawing, &job);
}

void end_live_progress(Progress& job) {
    const std::lock_guard lock(live_jobs().mutex);
    live_jobs().redrawers.erase(&job);
}

void hide_live_progress() {
    const std::lock_guard lock(live_jobs().mutex);
    for (const auto& [job, redrawer] : live_jobs().redrawers) {
        job->hide();
    }
}

}  // namespace halfbyte
