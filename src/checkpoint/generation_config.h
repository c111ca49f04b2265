#pragma once

#include <filesystem>
#include <vector>

#include "base/sampling.h"

namespace halfbyte {

/// What a request gets for the fields that it leaves out.
struct GenerationConfig {
    Sampling sampling;
    std::vector<TokenId> stop_tokens;
};

/// From the folder's generation_config.json, if there is one. The end tokens of config.json count
/// only where that file names none.
GenerationConfig read_generation_config(const std::filesystem::path& folder);

}  // namespace halfbyte
