#pragma once

#include <memory>

#include "ops/backend.h"

namespace halfbyte {

/// With `fp4`, the input of each MXFP4 linear layer is rounded to MXFP4 by Quark's rule, as engines
/// on GPUs with FP4 instructions round it.
enum class ActivationFormat { wide, fp4 };

/// Plain float32 on one thread, the cache too. It defines every op, and is slow.
std::unique_ptr<Backend> make_reference_backend(
    ActivationFormat activations = ActivationFormat::wide);

}  // namespace halfbyte
