#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "cli/model_options.h"
#include "engine/crew.h"
#include "engine/replicas.h"

namespace halfbyte {

/// This process's ranks, loaded and running. Loading logs the kernels and the memory budget.
class Ranks {
public:
    Ranks(const ModelOptions& options, const std::filesystem::path& folder,
          const ModelConfig& config);

    /// Only the leader has them.
    Replicas& engines();

    /// Null if there is one rank in all, which runs on its engine's thread.
    Crew* crew() { return crew_.get(); }

private:
    std::unique_ptr<Crew> crew_;
    std::optional<Replicas> engines_;
};

/// If a launcher started this process and it is not the leader, runs its rank until the leader
/// stops, and returns true.
bool follow_if_launched(const ModelOptions& options);

}  // namespace halfbyte
