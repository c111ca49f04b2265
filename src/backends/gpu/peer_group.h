#pragma once

#include <memory>

#include "backends/gpu/device.h"

namespace halfbyte::gpu {

/// For ranks that are threads of one process, on devices with consecutive ordinals. Kernels read
/// their peers' tensors in place, between two meetings of the devices. `threads` only passes the
/// addresses, and must outlive the result. All the ranks call this together.
std::unique_ptr<Group> make_peer_group(Device& device, Group& threads, int rank, int ranks,
                                       double deadline_seconds);

}  // namespace halfbyte::gpu
