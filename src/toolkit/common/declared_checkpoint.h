#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "model/config.h"

namespace halfbyte {

/// The checkpoint that a config.json describes, for a dry run without the weights. Formats follow
/// its quantization_config, and arrays are made up. Its matrices cannot be read.
Checkpoint declared_checkpoint(const std::filesystem::path& config_file, const ModelConfig& config);

}  // namespace halfbyte
