#pragma once

#include <span>
#include <string_view>

namespace halfbyte {

/// A whole model's config.json, as far as its sizes and formats differ from transformers' defaults.
struct SynthPreset {
    std::string_view name;
    std::string_view config;
};

std::span<const SynthPreset> synth_presets();

}  // namespace halfbyte
