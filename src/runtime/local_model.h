#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/loading/engines.h"
#include "runtime/served_model.h"
#include "text/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {

/// A model that this process runs or leads.
class LocalModel {
public:
    explicit LocalModel(const ModelOptions& options);

    ServedModel served(std::string name = "");

    const std::filesystem::path& folder() const { return folder_; }
    const ModelConfig& config() const { return config_; }
    LoadedEngines& engines() { return engines_; }

private:
    // In the order of loading: what can be found wrong quickly comes before the weights.
    std::filesystem::path folder_;
    ModelConfig config_;
    Layout layout_;
    Tokenizer tokenizer_;
    std::optional<ChatTemplate> chat_template_;
    GenerationConfig defaults_;
    LoadedEngines engines_;
};

}  // namespace halfbyte
