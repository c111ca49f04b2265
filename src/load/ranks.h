#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "engine/crew.h"
#include "engine/replicas.h"
#include "load/model_options.h"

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

}  // namespace halfbyte
