#pragma once

#include "checkpoint/config_reader.h"
#include "model/config.h"

namespace halfbyte {

/// Sets `model.rope` for `width` values, and `model.max_positions`, from a config.json in the old
/// or the new spelling. Returns what DeepSeek's attention multiplies its scale by.
///
/// The arithmetic follows transformers step by step, since an error in the last bit of a frequency
/// grows with the position.
double read_rope(const ConfigReader& config, int width, ModelConfig& model);

}  // namespace halfbyte
