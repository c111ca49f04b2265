#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "engine/parallel/local_workers.h"
#include "engine/replicas.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {

/// This process's workers and engines, loaded and running. Loading logs the kernels and the memory
/// budget.
class LoadedEngines {
public:
    LoadedEngines(const ModelOptions& options, const std::filesystem::path& folder,
                  const ModelConfig& config);

    /// Only the leader has them.
    Replicas& replicas();

    /// Null if there is one rank in all, which runs on its engine's thread.
    LocalWorkers* workers() { return workers_.get(); }

private:
    std::unique_ptr<LocalWorkers> workers_;
    std::optional<Replicas> replicas_;
};

}  // namespace halfbyte
