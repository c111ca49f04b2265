#pragma once

#include <array>
#include <string_view>

#include "model/layers/layers.h"

namespace halfbyte {

/// One model_type of config.json. Each family defines its own, in a file in this folder.
struct Architecture {
    std::string_view model_type;

    /// Chooses the kinds of layer and reads their settings. The sizes that every model has are set.
    void (*read)(const HfConfig& hf, ModelConfig& config);

    std::string_view defaults;  // transformers' values for absent keys, as a JSON object
};

extern const Architecture kGlmMoeDsa, kGlm4MoeLite;
extern const Architecture kDeepseekV3, kDeepseekV32;
extern const Architecture kLlama;
extern const Architecture kQwen2, kQwen3, kQwen3Moe;
extern const Architecture kGranite, kGraniteMoe;

inline constexpr std::array kArchitectures = {
    &kGlmMoeDsa, &kGlm4MoeLite, &kDeepseekV3, &kDeepseekV32, &kLlama,
    &kQwen2,     &kQwen3,       &kQwen3Moe,   &kGranite,     &kGraniteMoe};

// Other families build on these two.
void read_llama(const HfConfig& hf, ModelConfig& config);
void read_deepseek_v3(const HfConfig& hf, ModelConfig& config);

}  // namespace halfbyte
