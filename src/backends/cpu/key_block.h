#pragma once

#include <span>

#include "backends/cpu/workspace.h"
#include "backends/host/host_view.h"
#include "ops/backend.h"

namespace halfbyte {

/// Attention is cut at every this many keys, whoever does the work, and the parts are then merged.
inline constexpr int kSplitKeys = 256;

/// A thread's room for a block of cached vectors as floats, and for the heads' scores.
class KeyBlock {
public:
    static std::size_t bytes(const OpLimits& limits) {
        return sizeof(float) * (kBlock * (limits.head_width + kPadding) +
                                limits.shared_heads * (kSplitKeys + kPadding));
    }

    KeyBlock(const Kernels& kernels, const OpLimits& limits, std::byte* memory)
        : kernels_(&kernels),
          vectors_(reinterpret_cast<float*>(memory)),
          scores_(vectors_ + kBlock * (limits.head_width + kPadding)) {}

    /// Decodes up to `kBlock` keys from `first`, each the vectors of `caches` end to end.
    Rows decode(std::span<const Cache> caches, int head, const RowKeys& keys, int first,
                int end) const {
        Rows rows = {vectors_, std::min(kBlock, end - first), kPadding};
        for (const Cache& cache : caches) {
            rows.stride += cache.shape.width;
        }
        for (int key = 0; key < rows.count; ++key) {
            const std::int64_t slot = keys.slot(first + key);
            float* out = vectors_ + key * rows.stride;
            for (const Cache& cache : caches) {
                kernels_->decode_cached(cache.shape.format, at(cache, slot, head),
                                        cache.shape.width, out);
                out += cache.shape.width;
            }
        }
        return rows;
    }

    Rows scores(int heads, int first_key) const {
        return {scores_ + first_key, heads, kSplitKeys + kPadding};
    }

private:
    // Rows a power of two apart would compete for the same few cache sets.
    static constexpr int kPadding = 16;

    const Kernels* kernels_;
    float* vectors_;
    float* scores_;
};

}  // namespace halfbyte
