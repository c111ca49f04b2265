#pragma once

// The kernels that keep the host out of a step.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_TOKEN_KERNELS(X)                     \
    X(stage_tokens, op::StageTokens, stage_tokens)    \
    X(recall_tokens, op::RecallTokens, recall_tokens) \
    X(keep_samples, op::KeepSamples, keep_samples)    \
    X(accept, op::Accept, accept)                     \
    X(read_clock, op::ReadClock, read_clock)          \
    X(idle, Idle, idle)                               \
    X(peer_barrier, PeerBarrier, peer_barrier)

namespace halfbyte::gpu {

/// For the kernel that does nothing, and so shows what a launch costs.
struct Idle {
    int unused = 0;
};

/// Waits until the devices of some other ranks have come this far. Word r of a rank's signals says
/// how often rank r has reached the barrier, and word `kMaxGroupSize` + r how often it has itself.
struct PeerBarrier {
    std::array<Word*, kMaxGroupSize> signals = {};  // null for a rank that takes no part
    int rank = 0;
    double deadline_seconds = 0;
};

}  // namespace halfbyte::gpu
