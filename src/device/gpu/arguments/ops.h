#pragma once

// The arguments of the kernels that read no weights.

#include <array>

#include "device/communicator.h"
#include "device/gpu/arguments/products.h"

namespace halfbyte::gpu {

// The kernels that keep the host out of a step.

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

// The light kernels, which pass over each row once or twice.

/// The heads of a row end up side by side.
struct Encode {
    Floats input;
    Encoding encoding = Encoding::bf16;
    Rows output;
};

/// Tensors of one shape, which may lie in other devices.
struct Parts {
    int count = 0;
    int head_stride = 0;
    std::int64_t row_stride = 0;
    std::array<const float*, kMaxGroupSize> data = {};
};

struct SumParts {
    Parts parts;
    Floats output;
};

struct Normalize {
    Floats input;
    Parts addends;
    const float* weight = nullptr;
    float epsilon = 0;
    Floats output;
    Encoding encoding = Encoding::bf16;
    Rows encoded;  // optional
};

struct StoreRows {
    Batch batch;
    Floats values;
    CacheView cache;
};

// The kernels that choose a row's keys.

inline constexpr int kMostIndexHeads = 64;
inline constexpr int kMostIndexWidth = kCacheScaleWidth;
inline constexpr int kSharedRows = 8;  // the most that read their keys together, on NVIDIA's chips

struct IndexKeys {
    Batch batch;
    Floats queries;
    Floats head_weights;
    CacheView keys;
    Floats scores;
    Ints selected;
};

// The kernels of attention.

inline constexpr int kSplitKeys = 256;
inline constexpr int kMostCachedWidth = 576;
inline constexpr int kMostValueWidth = 512;
inline constexpr int kSplitTail = 4;  // floats after a split's values: its largest score and weight

/// The tokens that one of NVIDIA's kernels takes: a latent of 512 values with 64 for RoPE in BF16,
/// or any that fit its room.
enum class TokenLayout { latent_fp8, latent_bf16, narrow, wide };

/// In bytes of shared memory. An odd number of 16 spreads a column over the banks.
constexpr int token_room(TokenLayout layout) {
    const bool is_narrow = layout == TokenLayout::latent_fp8 || layout == TokenLayout::narrow;
    return is_narrow ? 656 : 2 * kMostCachedWidth + 16;
}

/// A token's two vectors, end to end, start with the key and hold the value from `first_value`.
/// The grid is (splits, tiles of heads, rows).
struct AttendKeys {
    Batch batch;
    Floats queries;
    CacheView first;
    CacheView second;
    int first_value = 0;
    int shared_heads = 0;
    Ints selected;
    float scale = 1;
    Floats output;

    float* splits = nullptr;  // [row][head][split]. Without it, a block merges them all itself
    int most_splits = 0;
};

// The kernels around the two products of MoE.

inline constexpr int kMostExperts = 1024;

/// A shared expert is the last expert, and each row's last use.
struct SortUses {
    Ints chosen;
    int first_expert = 0;
    int experts = 0;
    int uses_of_row = 0;
    int group_size = 0;
    int most_groups = 0;
    UseGroup* groups = nullptr;
    int* uses = nullptr;
};

struct AddExperts {
    SortUses sorted;
    Floats weights;
    Rows results;  // BF16
    Floats output;
};

// The kernel that draws tokens.

struct SampleRows {
    op::Sample op;
    Floats changed;  // room for logits with their penalties
    Ints uses;       // and for a count of each token
};

}  // namespace halfbyte::gpu
