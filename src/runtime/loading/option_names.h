#pragma once

// What the command line calls the choices of `ModelOptions`. The first of each is its default.

#include <string>
#include <utility>
#include <vector>

#include "runtime/loading/model_options.h"

namespace halfbyte {

inline std::vector<std::pair<std::string, Device>> device_names() {
    return {{"auto", Device::automatic},
            {"cpu", Device::cpu},
            {"hip", Device::hip},
            {"cuda", Device::cuda},
            {"reference", Device::reference},
            {"emulated-gfx950", Device::emulated_gfx950},
            {"emulated-gfx942", Device::emulated_gfx942},
            {"emulated-sm_90", Device::emulated_sm_90}};
}

inline std::vector<std::pair<std::string, ActivationFormat>> activation_names() {
    return {{"auto", ActivationFormat::wide},
            {"bf16", ActivationFormat::bf16},
            {"fp8", ActivationFormat::fp8},
            {"fp4", ActivationFormat::fp4}};
}

}  // namespace halfbyte
