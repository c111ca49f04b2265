#pragma once

#include <memory>

#include "device/gpu/device.h"

namespace halfbyte::gpu {

/// For ranks that are threads of one process, on devices with consecutive ordinals. It is direct:
/// kernels write into one another's mailboxes. In an `exchange`, they read their peers' tensors in
/// place, between two barriers across the devices. `threads` only passes the addresses, and must
/// outlive the result. All the ranks call this together.
///
/// Such kernels wait in the device's queue, so that a graph spans them. The ranks must therefore
/// flush at the same places: one that waits for its device needs the others' to have started.
std::unique_ptr<Communicator> make_peer_communicator(Device& device, Communicator& threads,
                                                     int rank, int ranks, double deadline_seconds);

/// The first rank's mailboxes, on a device with no peers. From each peer it gets what it has sent
/// to that peer, so a kernel does all its work and crosses no link.
void open_lone_mailboxes(Device& device, int ranks);

}  // namespace halfbyte::gpu
