#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "base/stored_matrix.h"

namespace halfbyte {

/// The quantization_config of a checkpoint in AMD Quark's layout. Every linear module has `format`,
/// MXFP4 or block FP8, unless it is `excluded` or one of `fp8_patterns` matches it.
Json quark_config(WeightFormat format, std::span<const std::string> excluded,
                  std::span<const std::string> fp8_patterns = {});

}  // namespace halfbyte
