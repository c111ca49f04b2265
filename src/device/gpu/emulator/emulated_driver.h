#pragma once

#include <memory>

#include "device/gpu/driver.h"

namespace halfbyte::gpu {

/// Runs the kernels' source on the calling thread. It says nothing about speed.
///
/// Given `traffic`, each launch adds to it the bytes of the cache lines that it reads and writes.
std::unique_ptr<Driver> make_emulated_driver(Chip chip, int ordinal = 0,
                                             std::size_t* traffic = nullptr);

}  // namespace halfbyte::gpu
