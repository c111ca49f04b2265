#pragma once

#include <functional>
#include <optional>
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

}  // namespace halfbyte
