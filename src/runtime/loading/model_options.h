#pragma once

#include <memory>
#include <optional>
#include <string>

#include "checkpoint/hub/hub.h"
#include "device/backend.h"
#include "device/reference/reference_backend.h"
#include "distributed/launcher.h"
#include "engine/engine.h"
#include "engine/runner/sizing.h"
#include "model/layout.h"
#include "model/quantization/at_load.h"
#include "runtime/loading/speculation_options.h"

namespace halfbyte {

inline constexpr int kMaxRankThreads = 4096;
inline constexpr int kMaxReplicas = 256;
inline constexpr int kMaxRunningRequests = 65'536;

/// The order matters: GPUs come last, and the emulated ones follow `gpu::kChips`.
enum class Device {
    automatic,
    cpu,
    reference,
    hip,
    cuda,
    emulated_gfx950,
    emulated_gfx942,
    emulated_sm_90
};

/// SGLang's flags, as they were given.
struct LayoutOptions {
    Layout layout;
    int attention_groups = 1;
    bool experts_on_all_ranks = false;
    int nodes = 1;
    double rank_timeout = 5;
    bool joins_launcher = true;  // false in a library, whose host program may use MPI for itself

    /// Throws Error if the flags contradict each other.
    Layout chosen() const;

    /// This process's place among those that share the model. Nothing if it is alone.
    std::optional<Launch> launch() const;
};

struct ModelOptions {
    std::string model_path;
    std::string revision = kMainRevision;
    std::string chat_template;  // a file; empty for the model's own
    Device device = Device::cpu;
    std::string kernels = "auto";
    std::optional<int> threads;
    std::string tuning_table = "auto";
    ActivationFormat activations = ActivationFormat::wide;
    int first_gpu = 0;
    std::optional<double> gpu_memory_fraction;
    bool gpu_plans_ahead = true;
    LoadQuantization quantization;
    SizingOptions sizing = {.may_run_fewer = true};
    EngineOptions engine;
    SpeculationOptions speculation;
    LayoutOptions ranks;
};

std::unique_ptr<Backend> make_backend(const ModelOptions& options, int threads);

}  // namespace halfbyte
