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
    TensorNames names;
};

extern const Architecture kGlmMoeDsa, kGlm4MoeLite, kGlm5Next, kGlm5NextText;
extern const Architecture kDeepseekV3, kDeepseekV32, kDeepseekV4, kKimiK2, kKimiK25;
extern const Architecture kLlama;
extern const Architecture kQwen2, kQwen3, kQwen3Moe;
extern const Architecture kQwen35, kQwen35Text, kQwen35Moe, kQwen35MoeText;
extern const Architecture kGranite, kGraniteMoe;
extern const Architecture kGptOss;

inline constexpr std::array kArchitectures = {
    &kGlmMoeDsa,   &kGlm4MoeLite,   &kGlm5Next, &kGlm5NextText, &kDeepseekV3,
    &kDeepseekV32, &kDeepseekV4,    &kKimiK2,   &kKimiK25,      &kLlama,
    &kQwen2,       &kQwen3,         &kQwen3Moe, &kQwen35,       &kQwen35Text,
    &kQwen35Moe,   &kQwen35MoeText, &kGranite,  &kGraniteMoe,   &kGptOss};

// Other families build on these.
void read_llama(const HfConfig& hf, ModelConfig& config);
void read_deepseek_v3(const HfConfig& hf, ModelConfig& config);
MoeConfig read_deepseek_moe(const HfConfig& hf, const std::string& scoring);

}  // namespace halfbyte
