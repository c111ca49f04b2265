#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.h"
#include "runtime/loading/model_options.h"

namespace halfbyte {

/// The file that the options name, or else the device's own. Empty if there is to be none.
std::filesystem::path table_path(const ModelOptions& options, const Backend& device);

/// Hands the tuning table to a device that is about to load this model, and logs what it lacks. A
/// table that is damaged, or is another device's, is reported and not used.
void use_tuning_table(const ModelOptions& options, const ModelConfig& config,
                      const Checkpoint& checkpoint, const Speculation& speculation, Backend& device,
                      bool logs = true);

}  // namespace halfbyte
