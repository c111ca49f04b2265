#include "device/cpu/attention.h"

#include <cmath>
#include <limits>

#include "base/rounding.h"

namespace halfbyte {
namespace {

// Every task packs its keys, which is wasteful for fewer heads than this.
constexpr int kLeastHeadsPerTask = 12;

std::size_t sums_bytes(std::size_t splits, int queries, int width) {
    return splits * queries * (width * sizeof(float) + sizeof(SoftmaxPart));
}

/// A window's keys keep their numbers, so that a row's splits and blocks are its neighbours' too.
KeyRange range_of(const op::Attend& args, int row) {
    const RowKeys keys(args, row);
    const int first = keys.first() - args.batch.first_key;
    return {first, first + keys.count()};
}

/// Where the keys of those numbers lie.
RowKeys slots_of(const op::Attend& args, RowRun rows) {
    return {args.batch, rows.last(), args.selected};
}

int splits_of(KeyRange keys) {
    return std::max(1, divide_up(keys.end, kSplitKeys) - keys.first / kSplitKeys);
}

KeyRange split_of(KeyRange keys, int split) {
    const int first = (keys.first / kSplitKeys + split) * kSplitKeys;
    return keys.within({first, first + kSplitKeys});
}

/// Rows read the same keys only while they select all that they see. Lists have no such rule.
RowRun rows_read_together(const op::Attend& args, int first, int heads) {
    const int most_keys = args.selected ? args.selected.width : std::numeric_limits<int>::max();
    return join_rows(args.batch, first, args.counts ? 1 : kJoinedHeads / heads, most_keys);
}

}  // namespace

std::size_t AttentionOp::workspace_bytes(const OpLimits& limits) {
    return sums_bytes(divide_up(limits.attended_keys, kSplitKeys), limits.shared_heads,
                      limits.head_width);
}

void AttentionOp::run(const op::Attend& args) {
    list_units(args);
    list_tasks(args.output.width);

    machine_.pool.run(static_cast<int>(tasks_.size()), [&](int index, int thread) {
        const Task& task = tasks_[index];
        const Unit& unit = units_[task.unit];
        KeyPanels& panels = panels_[thread];
        if (unit.shared.values == nullptr) {
            attend_whole(args, unit, panels);
        } else {
            attend_split(args, unit, task.part, convert_queries(args, unit, panels), panels,
                         unit.sums_of(task.part));
        }
    });
    machine_.pool.run(static_cast<int>(merges_.size()), [&](int index, int /*thread*/) {
        merge_shared(args, units_[merges_[index].unit], merges_[index].part);
    });
}

void AttentionOp::list_units(const op::Attend& args) {
    const int kv_heads = args.values.shape.heads;
    const int heads = args.queries.heads / kv_heads;

    // With little to do, the heads are divided too, so that every thread has some.
    const int splits = args.batch.rows() * kv_heads * splits_of(range_of(args, 0));
    const int shares = std::max(
        1, std::min(divide_up(machine_.pool.threads(), splits), heads / kLeastHeadsPerTask));

    units_.clear();
    for (int row = 0; row < args.batch.rows(); row = units_.back().rows.last() + 1) {
        const RowRun rows = rows_read_together(args, row, heads);
        const KeyRange keys = {range_of(args, row).first, range_of(args, rows.last()).end};
        for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
            for (int share = 0; share < shares; ++share) {
                const int first = share * heads / shares;
                units_.push_back({.rows = rows,
                                  .keys = keys,
                                  .kv_head = kv_head,
                                  .first_head = kv_head * heads + first,
                                  .heads = (share + 1) * heads / shares - first});
            }
        }
    }
}

/// A unit stays with one thread, whose cache then holds its sums, unless it is a large part of all.
void AttentionOp::list_tasks(int width) {
    Workspace& workspace = machine_.workspace;
    const int threads = machine_.pool.threads();
    std::int64_t all_splits = 0;
    for (const Unit& unit : units_) {
        all_splits += splits_of(unit.keys);
    }

    workspace.clear();
    tasks_.clear();
    merges_.clear();
    for (std::size_t index = 0; index < units_.size(); ++index) {
        Unit& unit = units_[index];
        const int splits = splits_of(unit.keys);
        const bool large = threads > 1 && splits > 1 && 4 * threads * splits > all_splits;
        if (!large ||
            !workspace.fits(sums_bytes(splits, unit.queries(), width), workspace.capacity())) {
            tasks_.push_back({index});
            continue;
        }
        const std::size_t sums = static_cast<std::size_t>(splits) * unit.queries();
        unit.shared = {workspace.take<float>(sums * width), workspace.take<SoftmaxPart>(sums),
                       width};
        for (int split = 0; split < splits; ++split) {
            tasks_.push_back({index, split});
        }
        for (int query = 0; query < unit.queries(); ++query) {
            merges_.push_back({index, query});
        }
    }
}

void AttentionOp::attend_whole(const op::Attend& args, const Unit& unit, KeyPanels& panels) const {
    const Operand queries = convert_queries(args, unit, panels);
    const Sums all = {panels.sums(0), panels.parts(0), args.output.width};
    const Sums next = {panels.sums(1), panels.parts(1), args.output.width};

    attend_split(args, unit, 0, queries, panels, all);
    for (int split = 1; split < splits_of(unit.keys); ++split) {
        attend_split(args, unit, split, queries, panels, next);
        for (int query = 0; query < unit.queries(); ++query) {
            add_split(next.from(query), all.from(query));
        }
    }
    for (int query = 0; query < unit.queries(); ++query) {
        write_output(args, unit, query, all.from(query));
    }
}

void AttentionOp::merge_shared(const op::Attend& args, const Unit& unit, int query) const {
    const Sums all = unit.shared.from(query);
    for (int split = 1; split < splits_of(unit.keys); ++split) {
        add_split(unit.sums_of(split).from(query), all);
    }
    write_output(args, unit, query, all);
}

Operand AttentionOp::convert_queries(const op::Attend& args, const Unit& unit, KeyPanels& panels) {
    const Operand queries = panels.query_operand(unit.queries(), args.queries.width);
    for (int i = 0; i < unit.queries(); ++i) {
        const auto query =
            at(args.queries, unit.rows.first + i / unit.heads, unit.first_head + i % unit.heads);
        queries.set(i, query.data(), 0, args.queries.width);
    }
    return queries;
}

void AttentionOp::attend_split(const op::Attend& args, const Unit& unit, int split,
                               const Operand& queries, KeyPanels& panels, Sums sums) const {
    const Kernels& kernels = machine_.kernels;
    const KeyRange keys = split_of(unit.keys, split);
    const KeyRange padded = keys.in_whole_blocks();
    const bool values_are_keys = args.values.memory == args.keys.front().memory;

    // Few heads share a grouped key, so memory is the limit. The values load while the keys are
    // multiplied, and the next keys while the values are.
    const auto look_ahead = [&](const Cache& cache, const Unit& reader, int its_split) {
        const int blocks =
            queries.tiles() * padded.count() / kernels.panel_width * sums.width / kBlock;
        panels.look_ahead(cache, reader.kv_head, slots_of(args, reader.rows),
                          split_of(reader.keys, its_split), blocks);
    };

    panels.locate(slots_of(args, unit.rows), keys);
    panels.find(args.keys, unit.kv_head);
    if (!values_are_keys) {
        look_ahead(args.values, unit, split);
    }
    const Rows scores = panels.scores(unit.queries());
    for (int key = 0; key < padded.count(); key += kernels.panel_width) {
        queries.multiply(panels.pack_keys(key), scores.data + key, scores.stride);
    }

    // A key that only other rows see gets a weight of zero, which changes none of a row's bits.
    const Operand weights = panels.weight_operand(unit.queries());
    for (int row = 0; row < unit.rows.count; ++row) {
        const KeyRange seen = range_of(args, unit.rows.first + row).within(keys);
        const int end = seen.count() > 0 ? seen.end - padded.first : 0;
        for (int query = row * unit.heads; query < (row + 1) * unit.heads; ++query) {
            float* own = scores.data + query * scores.stride;
            std::fill_n(own, seen.first - padded.first, -std::numeric_limits<float>::infinity());
            sums.parts[query] = kernels.exponentiate(own, end, padded.count(), args.scale);
            weights.set(query, own, 0, padded.count());
        }
    }

    if (!values_are_keys) {
        panels.find({&args.values, 1}, unit.kv_head);
        if (split + 1 < splits_of(unit.keys)) {
            look_ahead(args.keys.front(), unit, split + 1);
        } else if (&unit != &units_.back()) {
            look_ahead(args.keys.front(), *std::next(&unit), 0);
        }
    }
    for (int value = 0; value < sums.width; value += kernels.panel_width) {
        weights.multiply(panels.pack_values(value), sums.values + value, sums.width);
    }
}

void AttentionOp::add_split(Sums split, Sums sums) const {
    SoftmaxPart& part = *sums.parts;
    const SoftmaxPart& next = *split.parts;
    if (next.total == 0) {
        return;  // The row sees none of these keys.
    }
    const float largest = std::max(part.largest, next.largest);
    const float kept = std::exp(part.largest - largest);
    const float added = std::exp(next.largest - largest);

    machine_.kernels.blend(sums.values, kept, split.values, added, sums.width, sums.values);
    part = {largest, part.total * kept + next.total * added};
}

void AttentionOp::write_output(const op::Attend& args, const Unit& unit, int query,
                               Sums sums) const {
    const int head = unit.first_head + query % unit.heads;
    const auto output = at(args.output, unit.rows.first + query / unit.heads, head);
    const auto [largest, total] = *sums.parts;
    if (total == 0) {
        std::ranges::fill(output, 0);  // The row sees no key.
        return;
    }
    const float sink = args.sinks ? std::exp(at(args.sinks, 0)[head] - largest) : 0;
    machine_.kernels.blend(sums.values, 1 / (total + sink), sums.values, 0, sums.width,
                           output.data());
}

}  // namespace halfbyte
