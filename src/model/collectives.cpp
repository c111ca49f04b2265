#include "model/collectives.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/rounding.h"

namespace halfbyte {
namespace {

// From this many rows, each rank adds up a share of them and passes that on. It takes a second
// round, but the bytes no longer grow with the ranks. The order of adding is the same.
constexpr int kRowsForTwoRounds = 16;

Floats cut(const Floats& tensor, RowRange rows) {
    return tensor.row_range(rows.first, rows.count);
}

}  // namespace

struct Collectives::Exchange {
    void expect(int from, int rows, const Floats& like) {
        incoming[from] = {
            .rows = rows, .width = like.width, .row_stride = like.width, .format = like.format};
    }

    void run(const Collectives& collectives, FunctionRef<void()> use) {
        const Shard& shard = collectives.shard_;
        incoming[shard.rank] = outgoing[shard.rank];
        collectives.communicator_->exchange(std::span(outgoing).first(shard.layout.tp),
                                            std::span(incoming).first(shard.layout.tp), use);
    }

    std::array<Floats, kMaxGroupSize> outgoing;
    std::array<Floats, kMaxGroupSize> incoming;
};

Collectives::Collectives(const Shard& shard, Communicator* communicator, int most_rows, int width,
                         Backend& backend)
    : shard_(shard), communicator_(communicator), backend_(&backend) {
    ensure(communicator != nullptr || shard.layout.tp == 1,
           "ranks that share a model have a communicator");
    is_direct_ = shard.layout.tp > 1 && communicator->is_direct(sizeof(std::uint16_t) * width);
    if (group_size() > 1 && !is_direct_) {
        summed_share_ = backend.allocate_activations(divide_up(most_rows, group_size()), width);
    }
    // From each rank come its share of many rows, or all of a few.
    const int arriving_rows = std::max(divide_up(most_rows, group_size()), kRowsForTwoRounds);
    reserve(std::size_t{1} * shard.layout.tp * arriving_rows * width);
}

void Collectives::reserve(std::size_t values) const {
    if (shard_.layout.tp > 1) {
        communicator_->reserve(values);
    }
}

Collectives Collectives::with_rows(std::span<const int> group_rows) const {
    Collectives copy = *this;
    copy.group_rows_ = group_rows;
    return copy;
}

int Collectives::all_rows(int own_rows) const {
    return group_rows_.empty() ? own_rows : std::reduce(group_rows_.begin(), group_rows_.end());
}

RowRange Collectives::share_of(int rank, int rows) const {
    const int index = rank % group_size();
    const int first = divide_up(index * rows, group_size());
    return {first, divide_up((index + 1) * rows, group_size()) - first};
}

RowRange Collectives::rows_of_group(int rank) const {
    const auto before = group_rows_.first(rank / group_size());
    return {std::reduce(before.begin(), before.end()), group_rows_[before.size()]};
}

op::Peers Collectives::direct_group() const {
    return is_direct_ ? op::Peers{first_in_group(), group_size()} : op::Peers{};
}

void Collectives::sum_in_group(const Floats& part, UseParts use) const {
    sum(part, false, use);
}

void Collectives::sum_over_all(const Floats& part_of_all_rows, UseParts use) const {
    sum(part_of_all_rows, group_size() < shard_.layout.tp, use);
}

void Collectives::sum(const Floats& part, bool over_all, UseParts use) const {
    const int first = over_all ? 0 : first_in_group();
    const int ranks = over_all ? shard_.layout.tp : group_size();
    const auto rows_of = [&](int rank) {
        return over_all ? rows_of_group(rank) : RowRange{0, part.rows};
    };
    const int own_rows = rows_of(shard_.rank).count;
    if (ranks == 1 || is_direct_) {
        use({0, own_rows}, {&part, 1},
            {first, ranks, over_all ? group_rows_ : std::span<const int>{}});
        return;
    }

    const auto in_two_rounds = [&](int rows) {
        return ranks > 2 && group_size() > 1 && rows >= kRowsForTwoRounds;
    };

    Exchange exchange;
    for (int rank = first; rank < first + ranks; ++rank) {
        const Floats rows = cut(part, rows_of(rank));
        exchange.outgoing[rank] =
            in_two_rounds(rows.rows) ? cut(rows, share_of(rank, rows.rows)) : rows;
    }
    const int arriving = exchange.outgoing[shard_.rank].rows;
    for (int rank = first; rank < first + ranks; ++rank) {
        exchange.expect(rank, arriving, part);
    }

    const auto parts = std::span(exchange.incoming).subspan(first, ranks);
    if (!in_two_rounds(own_rows)) {
        exchange.run(*this, [&] { use({0, own_rows}, parts, {}); });
        return;
    }
    const Floats summed = summed_share_.first_rows(arriving);
    exchange.run(*this, [&] { backend_->run(op::Sum{parts, summed}); });
    pass_shares(summed, own_rows, use);
}

void Collectives::pass_shares(const Floats& own, int rows, UseParts use) const {
    const int end = first_in_group() + group_size();
    Exchange exchange;
    for (int rank = first_in_group(); rank < end; ++rank) {
        exchange.outgoing[rank] = own;
        exchange.expect(rank, share_of(rank, rows).count, own);
    }
    exchange.run(*this, [&] {
        for (int rank = first_in_group(); rank < end; ++rank) {
            if (exchange.incoming[rank].rows > 0) {
                use(share_of(rank, rows), {&exchange.incoming[rank], 1}, {});
            }
        }
    });
}

/// Each rank gets the other groups' rows from the ranks that have its own place in them.
void Collectives::gather_groups(const Floats& own_rows, const Floats& all_rows) const {
    const int first = shard_.rank % group_size();
    Exchange exchange;
    for (int rank = first; rank < shard_.layout.tp; rank += group_size()) {
        exchange.outgoing[rank] = own_rows;
        exchange.expect(rank, rows_of_group(rank).count, own_rows);
    }
    exchange.run(*this, [&] {
        for (int rank = first; rank < shard_.layout.tp; rank += group_size()) {
            backend_->run(
                op::Sum{{&exchange.incoming[rank], 1}, cut(all_rows, rows_of_group(rank))});
        }
    });
}

void Collectives::gather_columns(const Floats& own_columns, const Floats& whole_rows) const {
    if (group_size() == 1) {
        return;
    }
    const int width = own_columns.width;
    Exchange exchange;
    for (int rank = first_in_group(); rank < first_in_group() + group_size(); ++rank) {
        exchange.outgoing[rank] = cut(own_columns, share_of(rank, own_columns.rows));
        exchange.expect(rank, whole_rows.rows, own_columns);
    }
    exchange.run(*this, [&] {
        for (int index = 0; index < group_size(); ++index) {
            backend_->run(op::Sum{{&exchange.incoming[first_in_group() + index], 1},
                                  whole_rows.columns(index * width, width)});
        }
    });
}

void Collectives::gather_shares(const Floats& rows) const {
    if (group_size() == 1) {
        return;
    }
    const RowRange own = own_share(rows.rows);
    const auto copy = [&](RowRange some, std::span<const Floats> share, const op::Peers& /*none*/) {
        if (some.first != own.first || own.count == 0) {
            backend_->run(op::Sum{share, cut(rows, some)});
        }
    };
    pass_shares(cut(rows, own), rows.rows, copy);
}

}  // namespace halfbyte
