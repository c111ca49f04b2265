#pragma once

#include "base/rope.h"
#include "checkpoint/config_reader.h"

namespace halfbyte {

struct RopeConfig {
    Rope rope;  // the caller sets the pairing
    int max_positions = 0;
    double latent_scale_correction = 1;  // what DeepSeek's attention multiplies its scale by
};

/// The rotation of `width` values, from a config.json in the old or the new spelling. The
/// arithmetic follows transformers step by step, since an error in the last bit of a frequency
/// grows with the position.
RopeConfig read_rope_config(const ConfigReader& config, int width);

}  // namespace halfbyte
