#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "backends/reference/reference_backend.h"
#include "cli/flags.h"
#include "cli/speculation_flags.h"
#include "engine/engine.h"
#include "engine/sizing.h"
#include "ops/backend.h"
#include "quantize/at_load.h"
#include "server/served_model.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace halfbyte {

enum class Device { cpu, reference };

struct ModelOptions {
    std::string model_path;
    std::string chat_template;  // a file; empty for the model's own
    Device device = Device::cpu;
    std::string kernels = "auto";
    std::optional<int> threads;
    std::string tuning_table = "auto";
    ActivationFormat activations = ActivationFormat::wide;
    LoadQuantization quantization;
    SizingOptions sizing;
    EngineOptions engine;
    SpeculationOptions speculation;
};

Flag model_path_flag(std::string& path);
Flag chat_template_flag(std::string& file);
Flag all_rows_flag(ModelOptions& options);

/// Where and in what precision the model runs.
Flags device_flags(ModelOptions& options);

/// Those, and the size of the cache.
Flags engine_flags(ModelOptions& options);

std::unique_ptr<Backend> make_backend(const ModelOptions& options, int threads);

/// A model that runs in this process. Loading it logs the kernels and the memory budget.
class LocalModel {
public:
    explicit LocalModel(const ModelOptions& options);

    ServedModel served(std::string name = "");

    const std::filesystem::path& folder() const { return folder_; }
    const ModelConfig& config() const { return config_; }
    int threads() const { return threads_; }

private:
    // In the order of loading: what can be found wrong quickly comes before the weights.
    std::filesystem::path folder_;
    ModelConfig config_;
    Tokenizer tokenizer_;
    std::optional<ChatTemplate> chat_template_;
    GenerationConfig defaults_;
    int threads_;
    Engine engine_;
};

/// The model's own template, or the one in `file` if that is not empty.
std::optional<ChatTemplate> load_chat_template(const std::filesystem::path& folder,
                                               const std::string& file);

}  // namespace halfbyte
