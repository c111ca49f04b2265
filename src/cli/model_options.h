#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/reference/reference_backend.h"
#include "cli/flags.h"
#include "cli/layout_flags.h"
#include "cli/speculation_flags.h"
#include "engine/engine.h"
#include "engine/sizing.h"
#include "ops/backend.h"
#include "quantize/at_load.h"

namespace halfbyte {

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

struct ModelOptions {
    std::string model_path;
    std::string chat_template;  // a file; empty for the model's own
    Device device = Device::cpu;
    std::string kernels = "auto";
    std::optional<int> threads;
    std::string tuning_table = "auto";
    ActivationFormat activations = ActivationFormat::wide;
    std::optional<double> gpu_memory_fraction;
    LoadQuantization quantization;
    SizingOptions sizing;
    EngineOptions engine;
    SpeculationOptions speculation;
    LayoutOptions ranks;
};

Flag model_path_flag(std::string& path);
Flag chat_template_flag(std::string& file);
Flag all_rows_flag(ModelOptions& options);

/// Where and in what precision the model runs.
Flags device_flags(ModelOptions& options);

/// Those, the size of the cache, speculation and ranks.
Flags engine_flags(ModelOptions& options);

std::unique_ptr<Backend> make_backend(const ModelOptions& options, int threads);

}  // namespace halfbyte
