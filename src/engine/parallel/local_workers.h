#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "distributed/control_plane.h"
#include "engine/runner/model_runner.h"

namespace halfbyte {

/// A worker's share of its machine.
struct WorkerInfo {
    int rank = 0;
    int cores = 1;
    std::vector<int> nodes;  // NUMA nodes
    RankPlace place;
};

using NodeOfGpu = std::function<std::optional<int>(int rank)>;

/// Every worker calls this together, and its thread is bound to its nodes. `node_of_gpu` is empty
/// on the CPU. The caller adds the place's communicator and pool.
WorkerInfo place_worker(ControlPlane& control_plane, const Layout& layout, int rank,
                        const NodeOfGpu& node_of_gpu);

/// The workers in this process: a thread and a `ModelRunner` for each of its ranks.
class LocalWorkers {
public:
    /// Runs on the worker's thread, which is bound to its nodes by then.
    using LoadRunner = std::function<std::unique_ptr<ModelRunner>(const WorkerInfo&)>;

    /// What all processes must agree on, by name.
    using Settings = std::map<std::string, std::string>;

    /// What it takes to know of ranks that run on GPUs.
    struct Gpus {
        NodeOfGpu node_of;                         // the NUMA node of a rank's own
        std::chrono::milliseconds longest_wait{};  // in which a rank may use no CPU time
    };

    /// Returns when every worker has loaded, and fails if any has failed.
    LocalWorkers(std::unique_ptr<ControlPlane> control_plane, const Layout& layout,
                 const Settings& settings, const LoadRunner& load, std::optional<Gpus> gpus = {});

    /// On the leader, shuts all workers down. The executors must be gone.
    ~LocalWorkers();

    ControlPlane& control_plane() { return *control_plane_; }

    /// For the leader: one for each data-parallel rank.
    std::vector<std::unique_ptr<Executor>> executors();

    /// For the others: waits to be shut down, and fails if the abort flag is raised first.
    void wait();

    /// Of all the ranks in this process together.
    RankMemory budget() const;

private:
    struct Worker {
        WorkerInfo info;
        std::unique_ptr<Communicator> communicator;
        std::unique_ptr<ModelRunner> runner;
        std::thread thread;
    };

    void work(Worker& worker, const Settings& settings, const LoadRunner& load);
    void check_settings(int rank, const Settings& settings);
    void run_steps(Worker& worker);
    void wait_for_all(const int& counter);
    void stop();

    std::unique_ptr<ControlPlane> control_plane_;
    Layout layout_;
    std::optional<Gpus> gpus_;
    std::map<int, Worker> workers_;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<int, WeightPool> pools_;  // by NUMA node
    int loaded_ = 0;
    int ended_ = 0;
};

}  // namespace halfbyte
