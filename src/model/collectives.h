#pragma once

#include <span>

#include "device/backend.h"
#include "device/communicator.h"
#include "model/layout.h"

namespace halfbyte {

struct RowRange {
    int first = 0;
    int count = 0;
};

/// What the ranks of one copy of the model do together. A rank that is alone does nothing.
///
/// The ranks of an attention group hold the same rows. The feed-forward is divided among all the
/// ranks, and takes every group's rows, one group after the other.
class Collectives {
public:
    /// Gets the ranks' parts of a sum for some of this group's rows, as `op::Sum` takes them.
    using UseParts =
        FunctionRef<void(RowRange rows, std::span<const Floats> parts, const op::Peers& peers)>;

    Collectives() = default;

    /// `most_rows` is of one group.
    Collectives(const Shard& shard, Communicator* communicator, int most_rows, int width,
                Backend& backend);

    const Shard& shard() const { return shard_; }

    /// Makes room to gather this many values. Sums and `gather_groups` have theirs already.
    void reserve(std::size_t values) const;

    /// For a pass in which the attention groups have so many rows. The list must outlive it.
    Collectives with_rows(std::span<const int> group_rows) const;
    int all_rows(int own_rows) const;

    /// The attention group's ranks if they are direct, and else this one alone.
    op::Peers direct_group() const;

    /// Whether a sum hands this rank's part straight to the op that uses it, as its only one.
    bool sums_inside_ops() const { return is_direct_ || shard_.layout.tp == 1; }

    void sum_in_group(const Floats& part, UseParts use) const;
    void sum_over_all(const Floats& part_of_all_rows, UseParts use) const;
    void gather_groups(const Floats& own_rows, const Floats& all_rows) const;

    // A group's ranks can divide rows among themselves, so that one decides each for all.

    RowRange own_share(int rows) const { return share_of(shard_.rank, rows); }

    /// Gives this rank its share of the rows, with every rank's columns side by side.
    void gather_columns(const Floats& own_columns, const Floats& whole_rows) const;

    /// Fills in the other ranks' shares.
    void gather_shares(const Floats& rows) const;

private:
    struct Exchange;

    int group_size() const { return shard_.layout.attention_ranks(); }
    int first_in_group() const { return shard_.attention_group() * group_size(); }
    RowRange share_of(int rank, int rows) const;
    RowRange rows_of_group(int rank) const;

    void sum(const Floats& part, bool over_all, UseParts use) const;
    void pass_shares(const Floats& own, int rows, UseParts use) const;

    Shard shard_;
    Communicator* communicator_ = nullptr;
    Backend* backend_ = nullptr;
    bool is_direct_ = false;
    Floats summed_share_;
    std::span<const int> group_rows_;
};

}  // namespace halfbyte
