#pragma once

// The kernels that pass over each row once or twice, and those that keep the host out of a step.

#include <array>

#include "device/communicator.h"
#include "device/fused_ops.h"
#include "device/gpu/arguments/experts.h"

#define HALFBYTE_LIGHT_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA)      \
    ALL(stage_tokens, op::StageTokens, stage_tokens)                  \
    ALL(recall_tokens, op::RecallTokens, recall_tokens)               \
    ALL(keep_samples, op::KeepSamples, keep_samples)                  \
    ALL(accept, op::Accept, accept)                                   \
    ALL(read_clock, op::ReadClock, read_clock)                        \
    ALL(idle, Idle, idle)                                             \
    ALL(peer_barrier, PeerBarrier, peer_barrier)                      \
    ALL(sum, SumParts, sum_parts)                                     \
    ALL(copy_rows, CopyRows, copy_rows)                               \
    ALL(encode, Encode, encode)                                       \
    ALL(rms_norm, AddAndNormalize, rms_norm)                          \
    ALL(reduce_norm, ReduceAndNormalize, reduce_norm)                 \
    ALL(scatter_reduce_norm, ReduceAndNormalize, scatter_reduce_norm) \
    ALL(rope_angles, op::RopeAngles, rope_angles)                     \
    ALL(finish_heads, FinishHeads, finish_heads)                      \
    ALL(route, RouteRows, route)                                      \
    ALL(list_uses, UseLists, list_uses)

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

/// The heads of a row end up side by side.
struct Encode {
    Rows input;
    int head_width = 0;
    Rows output;
};

/// Tensors laid out as `first`, which may lie in other devices.
struct Parts {
    Rows first;
    int count = 0;
    std::array<std::byte*, kMaxGroupSize> data = {};
};

/// Of float32 values, in any width.
struct SumParts {
    Parts parts;
    Floats output;
};

/// So many pieces of 16 bytes for each thread, which it loads before it stores any.
inline constexpr int kCopiedAtOnce = 4;
inline constexpr int kCopiedBytes = kCopiedAtOnce * kThreads * sizeof(Words);  // by a block

/// Bit for bit. The grid has one axis, since only that is long enough for any rows and any width.
struct CopyRows {
    Rows input;
    Ints rows;  // optional, as are `output_rows`
    Rows output;
    Ints output_rows;
    std::int64_t bytes = 0;  // of a row
    int blocks_of_row = 0;
};

/// What becomes of a sum. Without a weight, it only replaces `input`.
struct Normalize {
    Rows input;
    const float* weight = nullptr;
    float epsilon = 0;
    int width = 0;
    Rows output;
    Rows encoded;  // optional: the output once more
};

/// With `experts`, the one addend has not been written, and is their sum.
struct AddAndNormalize {
    Normalize norm;
    Parts addends;
    ExpertResults experts;
};

/// The all-reduce and the norm. The peers are one or more groups, and the ranks of a group all get
/// the sum of its rows.
struct ReduceAndNormalize {
    Normalize norm;
    Rows part;
    ExpertResults experts;  // as above
    Mailboxes peers;
    int groups = 0;
    int group_size = 0;
    int own_group = 0;
    std::array<int, kMostDirectRanks + 1> first_rows = {};  // of each group in `part`, and the end
    int most_rows = 0;                                      // of a group

    // For two rounds: the pieces of a row that each rank adds up, and the rows in a message.
    int slice = 0;
    int rows_at_once = 0;
};

struct HeadSteps {
    Rows values;
    Rows output;  // optional
    CacheView cache;
    const float* weight = nullptr;
    const float* bias = nullptr;
    float epsilon = 0;
    Turning turning;
    int first_turned = 0;
    bool turns_back = false;
    int rows = 0;
    int width = 0;
    int first_head = 0;  // among those of all parts
};

/// The most that the smallest wave holds at once.
inline constexpr int kMostTurnedWidth = 32 * kPiece;

struct FinishHeads {
    Batch batch;
    std::array<HeadSteps, op::kMostParts> parts;
    int count = 0;
    int heads = 0;  // of all parts
};

}  // namespace halfbyte::gpu
