#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/rounding.h"
#include "device/backend.h"
#include "device/cpu/operand.h"
#include "device/host/host_view.h"

namespace halfbyte {

/// Attention is cut at every this many keys, whoever does the work, and the parts are then merged.
inline constexpr int kSplitKeys = 256;

/// Rows that read the same keys are joined until they have this many heads, which then share the
/// work of packing the keys.
inline constexpr int kJoinedHeads = 96;

/// Rows of one sequence, each at the position of the one before it or at the next.
struct RowRun {
    int first = 0;
    int count = 0;

    int last() const { return first + count - 1; }
};

/// Some of a row's keys, numbered from the sequence's first key or by their place in a list.
struct KeyRange {
    int first = 0;
    int end = 0;

    int count() const { return end - first; }

    KeyRange within(KeyRange bounds) const {
        return {std::clamp(first, bounds.first, bounds.end),
                std::clamp(end, bounds.first, bounds.end)};
    }

    KeyRange in_whole_blocks() const { return {first / kBlock * kBlock, round_up(end, kBlock)}; }
};

/// The run from row `first`, of at most `most` rows, none of which sees more than `most_keys`.
RowRun join_rows(const Batch& batch, int first, int most, int most_keys);

/// A thread's room for turning cached vectors into panels of BF16 weights. That makes attention and
/// the indexer ordinary products, in which the queries are the rows.
class KeyPanels {
public:
    static std::size_t bytes(const OpLimits& limits);

    KeyPanels(const Kernels& kernels, const OpLimits& limits, std::byte* memory);

    /// Finds the slots of some keys of one split. Zeros fill up their first and last blocks.
    void locate(const RowKeys& keys, KeyRange range);

    /// Finds the located keys in each of the caches.
    void find(std::span<const Cache> caches, int head);

    /// Has the products with the next panels load these vectors, over so many of their blocks.
    void look_ahead(const Cache& cache, int head, const RowKeys& keys, KeyRange range, int blocks);

    /// The found keys from `first`, each the vectors of the caches end to end, as a panel's
    /// outputs.
    Panel pack_keys(int first);

    /// The found keys as a panel's columns, with the first cache's values from `first_value`.
    /// Ask for them in rising order from zero.
    Panel pack_values(int first_value);

    Operand query_operand(int heads, int width) const;
    Operand weight_operand(int heads) const;

    /// For each head, a score of every found key.
    Rows scores(int heads) const { return {scores_, heads, kSplitKeys + kPadding}; }

    /// For each head, a sum of values, and what it was weighed with. There are two sets.
    float* sums(int set) const { return sums_[set]; }
    SoftmaxPart* parts(int set) const { return parts_[set]; }

private:
    // Rows a power of two apart would compete for the same few cache sets.
    static constexpr int kPadding = 16;
    static constexpr int kMostCaches = 2;

    struct Found {
        int width = 0;
        std::array<const std::byte*, kSplitKeys> vectors{};  // in BF16
    };

    Panel new_panel();

    const Kernels* kernels_;
    std::array<Found, kMostCaches> found_;
    int caches_ = 0;
    int padded_keys_ = 0;
    KeyRange located_;  // among those
    std::array<std::int64_t, kSplitKeys> slots_{};

    Lookahead lookahead_;
    std::array<const std::byte*, kSplitKeys> wanted_{};

    const std::byte* zeros_ = nullptr;
    std::byte* widened_ = nullptr;  // vectors of an FP8 cache
    std::byte* panel_ = nullptr;
    std::byte* queries_ = nullptr;
    std::byte* weights_ = nullptr;
    float* scores_ = nullptr;
    std::array<float*, 2> sums_{};
    std::array<SoftmaxPart*, 2> parts_{};
};

}  // namespace halfbyte
