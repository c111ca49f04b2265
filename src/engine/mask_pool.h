#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include "base/worker_pool.h"
#include "scheduler/mask_job.h"

namespace halfbyte {

/// Makes masks off the engine's thread, which alone calls it. Tenants take turns.
class MaskPool {
public:
    /// `on_late` runs on one of the pool's threads after a result that nobody waited for.
    explicit MaskPool(std::function<void()> on_late);

    void start(std::vector<MaskJob> jobs);

    /// The results so far. It waits up to `patience` for the jobs that were started since the last
    /// call, so one that is slow costs the others that much once.
    std::vector<MaskResult> take(std::chrono::duration<double> patience);

private:
    /// Jobs that share a grammar. On several threads they would only wait for each other.
    struct Batch {
        std::deque<MaskJob> jobs;
        std::uint64_t round = 0;
    };

    void post(Batch batch);
    void run(Batch batch);
    void finish(MaskResult result, std::uint64_t round);

    std::function<void()> on_late_;

    std::mutex mutex_;
    std::condition_variable finished_;
    std::vector<MaskResult> results_;
    std::uint64_t round_ = 0;  // counts the calls of `take`
    int awaited_ = 0;          // jobs of this round

    WorkerPool workers_;
};

}  // namespace halfbyte
