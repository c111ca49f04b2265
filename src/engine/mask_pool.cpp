#include "engine/mask_pool.h"

#include <map>
#include <utility>

namespace halfbyte {
namespace {

/// One tenant gets half of them, the next half of the rest, and so on.
constexpr int kMaskThreads = 8;

/// After this time, the rest of a batch goes to the back of the line.
constexpr std::chrono::milliseconds kSlice{1};

}  // namespace

MaskPool::MaskPool(std::function<void()> on_late)
    : on_late_(std::move(on_late)), workers_(kMaskThreads, WorkerPool::Priority::background) {}

void MaskPool::start(std::vector<MaskJob> jobs) {
    // All are recalled before any is posted, as a grammar that is at work recalls nothing.
    std::vector<Batch> batches;
    std::map<const void*, std::size_t> batch_of_grammar;
    for (MaskJob& job : jobs) {
        std::optional<MaskResult> known = job.recall();
        const std::lock_guard lock(mutex_);
        if (known) {
            results_.push_back(std::move(*known));
            continue;
        }
        ++awaited_;
        const auto [entry, is_new] =
            batch_of_grammar.try_emplace(job.matcher->shared_state(), batches.size());
        if (is_new) {
            batches.push_back({.round = round_});
        }
        batches[entry->second].jobs.push_back(std::move(job));
    }
    for (Batch& batch : batches) {
        post(std::move(batch));
    }
}

void MaskPool::post(Batch batch) {
    const std::string client = batch.jobs.front().client;
    workers_.post([this, batch = std::move(batch)]() mutable { run(std::move(batch)); }, client);
}

void MaskPool::run(Batch batch) {
    const auto end = std::chrono::steady_clock::now() + kSlice;
    do {
        const MaskJob& job = batch.jobs.front();
        finish(job.ended.stop_requested() ? MaskResult{job.request} : job.run(), batch.round);
        batch.jobs.pop_front();
    } while (!batch.jobs.empty() && std::chrono::steady_clock::now() < end);

    if (!batch.jobs.empty()) {
        post(std::move(batch));
    }
}

std::vector<MaskResult> MaskPool::take(std::chrono::duration<double> patience) {
    std::unique_lock lock(mutex_);
    if (awaited_ > 0) {
        finished_.wait_for(lock, patience, [this] { return awaited_ == 0; });
    }
    awaited_ = 0;
    ++round_;
    return std::exchange(results_, {});
}

void MaskPool::finish(MaskResult result, std::uint64_t round) {
    std::unique_lock lock(mutex_);
    results_.push_back(std::move(result));
    if (round != round_) {
        lock.unlock();
        on_late_();
    } else if (--awaited_ == 0) {
        finished_.notify_one();
    }
}

}  // namespace halfbyte
