#include "engine/parallel/local_workers.h"

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "base/log.h"
#include "engine/parallel/parallel_executor.h"
#include "engine/parallel/step_codec.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kLookAgain{50};
constexpr std::chrono::seconds kTimeToEndAfterAbort{5};

}  // namespace

LocalWorkers::LocalWorkers(std::unique_ptr<ControlPlane> control_plane, const Layout& layout,
                           const Settings& settings, const LoadRunner& load,
                           std::optional<Gpus> gpus)
    : control_plane_(std::move(control_plane)), layout_(layout), gpus_(std::move(gpus)) {
    for (int rank = 0; rank < control_plane_->size(); ++rank) {
        if (control_plane_->is_local(rank)) {
            workers_[rank].info.rank = rank;
        }
    }
    try {
        for (auto& [rank, worker] : workers_) {
            worker.thread =
                std::thread(&LocalWorkers::work, this, std::ref(worker), settings, load);
        }
        wait_for_all(loaded_);
    } catch (const std::exception& error) {
        control_plane_->abort_flag().raise(error.what());
        stop();
        throw;
    }
}

LocalWorkers::~LocalWorkers() {
    stop();
}

std::vector<std::unique_ptr<Executor>> LocalWorkers::executors() {
    std::vector<std::unique_ptr<Executor>> all;
    for (int first = 0; first < layout_.ranks(); first += layout_.tp) {
        std::ranges::move(
            make_parallel_executors(*control_plane_, layout_, first, *workers_.at(0).runner),
            std::back_inserter(all));
    }
    return all;
}

void LocalWorkers::wait() {
    wait_for_all(ended_);
}

RankMemory LocalWorkers::budget() const {
    RankMemory total;
    for (const auto& [rank, worker] : workers_) {
        const RankMemory& budget = worker.runner->budget();
        total.free_at_start = budget.free_at_start;
        total.weights += budget.weights;
        total.scratch += budget.scratch;
        total.cache += budget.cache;
        total.cache_format = budget.cache_format;
    }
    return total;
}

void LocalWorkers::work(Worker& worker, const Settings& settings, const LoadRunner& load) {
    const auto count = [this](int& counter) {
        const std::lock_guard lock(mutex_);
        ++counter;
        changed_.notify_all();
    };

    const int rank = worker.info.rank;
    try {
        check_settings(rank, settings);
        worker.info =
            place_worker(*control_plane_, layout_, rank, gpus_ ? gpus_->node_of : nullptr);
        worker.communicator = control_plane_->communicator(rank, rank - rank % layout_.tp);
        worker.info.place.communicator = worker.communicator.get();
        {
            const std::lock_guard lock(mutex_);
            worker.info.place.pool = &pools_[worker.info.nodes.front()];
        }
        worker.runner = load(worker.info);
        count(loaded_);
        run_steps(worker);
    } catch (const std::exception& error) {
        control_plane_->abort_flag().raise(fmt::format("rank {}: {}", rank, error.what()));
    }
    count(ended_);
}

void LocalWorkers::check_settings(int rank, const Settings& settings) {
    for (const auto& [name, value] : settings) {
        const std::vector<std::string> values = control_plane_->all_gather(rank, value);
        const auto other = std::ranges::find_if(
            values, [&](const std::string& each) { return each != values.front(); });
        if (other != values.end()) {
            control_plane_->abort_flag().raise(
                fmt::format("the ranks differ in {}: rank 0 has {}, and rank {} has {}", name,
                            values.front(), other - values.begin(), *other));
            control_plane_->abort_flag().throw_if_raised();
        }
    }
    if (control_plane_->size() != layout_.ranks()) {
        fail("{} takes {} process(es), but the launcher started {}", layout_.name(),
             layout_.ranks(), control_plane_->size());
    }
}

/// Runs the leader's steps, until an empty message arrives.
void LocalWorkers::run_steps(Worker& worker) {
    ControlPlane& control_plane = *control_plane_;
    ModelRunner& runner = *worker.runner;
    const int rank = worker.info.rank;
    const Shard& shard = worker.info.place.shard;
    const auto longest_wait = gpus_ ? gpus_->longest_wait : std::chrono::milliseconds{};

    std::deque<std::vector<StepPlan>> started;
    for (std::string message;
         !(message = control_plane.receive(Channel::plans, 0, rank)).empty();) {
        const Heartbeat::Step step(control_plane.heartbeat(), rank, longest_wait);
        WorkerCommand command = decode_command(message);
        if (!command.plans.empty()) {
            runner.start_together(started.emplace_back(std::move(command.plans)));
            if (started.back()[shard.attention_group()].entries.empty()) {
                started.pop_back();
                continue;
            }
        }
        if (!command.masks.empty()) {
            runner.give_masks(command.masks);
        }
        if (command.finish) {
            const StepOutput output = runner.finish();
            started.pop_front();
            if (shard.attention().index == 0) {
                control_plane.send(Channel::outputs, rank, 0, encode_output(output));
            }
        }
    }
}

void LocalWorkers::wait_for_all(const int& counter) {
    std::unique_lock lock(mutex_);
    while (counter < std::ssize(workers_) && !control_plane_->abort_flag().cause()) {
        changed_.wait_for(lock, kLookAgain);
    }
    control_plane_->abort_flag().throw_if_raised();
}

void LocalWorkers::stop() {
    try {
        if (control_plane_->is_local(0)) {
            for (int rank = 0; rank < control_plane_->size(); ++rank) {
                control_plane_->send(Channel::plans, 0, rank, "");
            }
        }
        wait();
    } catch (const std::exception& error) {
        control_plane_->abort_flag().raise(error.what());
    }

    std::unique_lock lock(mutex_);
    const auto started = std::ranges::count_if(
        workers_, [](const auto& entry) { return entry.second.thread.joinable(); });
    if (!changed_.wait_for(lock, kTimeToEndAfterAbort, [&] { return ended_ == started; })) {
        // A thread that does not end can be neither joined nor left behind.
        log_error("{}", *control_plane_->abort_flag().cause());
        std::_Exit(EXIT_FAILURE);
    }
    lock.unlock();
    for (auto& [rank, worker] : workers_) {
        if (worker.thread.joinable()) {
            worker.thread.join();
        }
    }
}

}  // namespace halfbyte
