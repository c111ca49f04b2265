#pragma once

#include <memory>

#include "ops/backend.h"

namespace halfbyte {

/// Plain float32 on one thread, the cache too. It defines every op, and is slow.
std::unique_ptr<Backend> make_reference_backend();

}  // namespace halfbyte
