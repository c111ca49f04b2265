#pragma once

#include <memory>

#include "device/backend.h"

namespace halfbyte {

/// What the input of each MXFP4 linear layer is rounded to. `wide` leaves it to the device, `fp8`
/// is MXFP8, and `fp4` is MXFP4 by Quark's rule. The reference rounds only for those two.
enum class ActivationFormat { wide, bf16, fp8, fp4 };

/// Plain float32 on one thread, the cache too. It defines every op, and is slow.
std::unique_ptr<Backend> make_reference_backend(
    ActivationFormat activations = ActivationFormat::wide);

}  // namespace halfbyte
