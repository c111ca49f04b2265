#pragma once

// The kernels that only mark time or wait.

#include "device/gpu/arguments/light.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE void read_clock(const op::ReadClock& args, Nothing& /*shared*/) {
    if (thread() == 0) {
        *at(args.output, 0) = isa::seconds();
    }
}

HALFBYTE_DEVICE void idle(const Idle& /*args*/, Nothing& /*shared*/) {}

/// The counts live on the device, so that a graph can repeat the launch unchanged.
HALFBYTE_DEVICE void peer_barrier(const PeerBarrier& args, Nothing& /*shared*/) {
    const int peer = thread();
    const bool takes_part =
        peer < kMaxGroupSize && peer != args.rank && args.signals[peer] != nullptr;
    Word* own = args.signals[args.rank];
    Word round = 0;
    if (takes_part) {
        round = ++own[kMaxGroupSize + peer];
        isa::send_signal(args.signals[peer] + args.rank, round);
    }
    barrier();

    if (takes_part) {
        isa::wait_for_signal(own + peer, round, args.deadline_seconds);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
