#pragma once

#include <memory>

#include "device/backend.h"

namespace halfbyte {

/// Plain float32 on one thread, the cache too. It defines every op, and is slow.
std::unique_ptr<Backend> make_reference_backend(
    ActivationFormat activations = ActivationFormat::wide);

}  // namespace halfbyte
