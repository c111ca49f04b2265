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

int splits_of(const op::Attend& args, int row) {
    return divide_up(RowKeys(args, row).count(), kSplitKeys);
}

}  // namespace

std::size_t AttentionOp::workspace_bytes(const OpLimits& limits) {
    return sums_bytes(divide_up(limits.attended_keys, kSplitKeys), limits.shared_heads,
                      limits.head_width);
}

AttentionOp::Sums AttentionOp::Unit::sums_of(int split, int width) const {
    const std::ptrdiff_t first = std::ptrdiff_t{split} * queries();
    return {shared.values + first * width, shared.parts + first};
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
            attend_split(args, unit, task.split, convert_queries(args, unit, panels), panels,
                         unit.sums_of(task.split, args.output.width));
        }
    });
    machine_.pool.run(static_cast<int>(shared_units_.size()), [&](int index, int /*thread*/) {
        merge_shared(args, units_[shared_units_[index]]);
    });
}

void AttentionOp::list_units(const op::Attend& args) {
    const int kv_heads = args.values.shape.heads;
    const int heads = args.queries.heads / kv_heads;

    // With little to do, the heads are divided too, so that every thread has some.
    const int splits = args.batch.rows() * kv_heads * splits_of(args, 0);
    const int shares = std::max(
        1, std::min(divide_up(machine_.pool.threads(), splits), heads / kLeastHeadsPerTask));

    // Rows read the same keys only while they select all that they see.
    const int most_keys = args.selected ? args.selected.width : std::numeric_limits<int>::max();

    units_.clear();
    for (int row = 0; row < args.batch.rows(); row = units_.back().rows.last() + 1) {
        const RowRun rows = join_rows(args.batch, row, kJoinedHeads / heads, most_keys);
        for (int kv_head = 0; kv_head < kv_heads; ++kv_head) {
            for (int share = 0; share < shares; ++share) {
                const int first = share * heads / shares;
                units_.push_back({.rows = rows,
                                  .kv_head = kv_head,
                                  .first_head = kv_head * heads + first,
                                  .heads = (share + 1) * heads / shares - first,
                                  .splits = splits_of(args, rows.last())});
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
        all_splits += unit.splits;
    }

    workspace.clear();
    tasks_.clear();
    shared_units_.clear();
    for (std::size_t index = 0; index < units_.size(); ++index) {
        Unit& unit = units_[index];
        const bool large = threads > 1 && unit.splits > 1 && 4 * threads * unit.splits > all_splits;
        if (!large ||
            !workspace.fits(sums_bytes(unit.splits, unit.queries(), width), workspace.capacity())) {
            tasks_.push_back({index});
            continue;
        }
        const std::size_t sums = static_cast<std::size_t>(unit.splits) * unit.queries();
        unit.shared = {workspace.take<float>(sums * width), workspace.take<SoftmaxPart>(sums)};
        shared_units_.push_back(index);
        for (int split = 0; split < unit.splits; ++split) {
            tasks_.push_back({index, split});
        }
    }
}

void AttentionOp::attend_whole(const op::Attend& args, const Unit& unit, KeyPanels& panels) const {
    const Operand queries = convert_queries(args, unit, panels);
    const Sums all = {panels.sums(0), panels.parts(0)};
    const Sums next = {panels.sums(1), panels.parts(1)};

    attend_split(args, unit, 0, queries, panels, all);
    for (int split = 1; split < unit.splits; ++split) {
        attend_split(args, unit, split, queries, panels, next);
        add_split(unit, next, args.output.width, all);
    }
    write_output(args, unit, all);
}

void AttentionOp::merge_shared(const op::Attend& args, const Unit& unit) const {
    for (int split = 1; split < unit.splits; ++split) {
        add_split(unit, unit.sums_of(split, args.output.width), args.output.width, unit.shared);
    }
    write_output(args, unit, unit.shared);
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
    const RowKeys keys(args, unit.rows.last());
    const int first = split * kSplitKeys;
    const int count = std::min(kSplitKeys, keys.count() - first);
    const int padded = round_up(count, kBlock);

    panels.find(args.keys, unit.kv_head, keys, first, first + count);
    const Rows scores = panels.scores(unit.queries());
    for (int key = 0; key < count; key += kernels.panel_width) {
        queries.multiply(panels.pack_keys(key), scores.data + key, scores.stride);
    }

    // A key that an earlier row does not see gets a weight of zero, which changes none of its bits.
    const Operand weights = panels.weight_operand(unit.queries());
    for (int i = 0; i < unit.queries(); ++i) {
        const int later_rows = unit.rows.count - 1 - i / unit.heads;
        const int seen = std::clamp(keys.count() - later_rows - first, 0, count);
        float* row = scores.data + i * scores.stride;
        sums.parts[i] = kernels.exponentiate(row, seen, padded, args.scale);
        weights.set(i, row, 0, padded);
    }

    if (args.values.memory != args.keys.front().memory) {
        panels.find({&args.values, 1}, unit.kv_head, keys, first, first + count);
    }
    for (int value = 0; value < args.output.width; value += kernels.panel_width) {
        weights.multiply(panels.pack_values(value), sums.values + value, args.output.width);
    }
}

void AttentionOp::add_split(const Unit& unit, Sums split, int width, Sums sums) const {
    for (std::ptrdiff_t i = 0; i < unit.queries(); ++i) {
        SoftmaxPart& part = sums.parts[i];
        const SoftmaxPart& next = split.parts[i];
        if (next.total == 0) {
            continue;  // The row sees none of these keys.
        }
        const float largest = std::max(part.largest, next.largest);
        const float kept = std::exp(part.largest - largest);
        const float added = std::exp(next.largest - largest);

        float* values = sums.values + i * width;
        machine_.kernels.blend(values, kept, split.values + i * width, added, width, values);
        part = {largest, part.total * kept + next.total * added};
    }
}

void AttentionOp::write_output(const op::Attend& args, const Unit& unit, Sums sums) const {
    const int width = args.output.width;
    for (int i = 0; i < unit.queries(); ++i) {
        const float* values = sums.values + std::ptrdiff_t{i} * width;
        const auto output =
            at(args.output, unit.rows.first + i / unit.heads, unit.first_head + i % unit.heads);
        machine_.kernels.blend(values, 1 / sums.parts[i].total, values, 0, width, output.data());
    }
}

}  // namespace halfbyte
