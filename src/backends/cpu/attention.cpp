#include "backends/cpu/attention.h"

#include <cmath>

namespace halfbyte {
namespace {

// Every task decodes its keys, which is wasteful for fewer heads than this.
constexpr int kLeastHeadsPerTask = 8;

int shared_heads(const op::Attend& args) {
    return args.queries.heads / args.values.shape.heads;
}

std::size_t unit_bytes(std::size_t splits, int heads, int width) {
    return splits * heads * (width * sizeof(float) + sizeof(SoftmaxPart));
}

}  // namespace

std::size_t AttentionOp::workspace_bytes(const OpLimits& limits) {
    return unit_bytes(divide_up(limits.attended_keys, kSplitKeys), limits.shared_heads,
                      limits.head_width);
}

void AttentionOp::run(const op::Attend& args) {
    Workspace& workspace = machine_.workspace;
    const std::size_t heads = shared_heads(args);
    const int width = args.output.width;

    workspace.clear();
    for (int row = 0; row < args.batch.rows(); ++row) {
        const int splits = divide_up(RowKeys(args, row).count(), kSplitKeys);
        for (int kv_head = 0; kv_head < args.values.shape.heads; ++kv_head) {
            if (!workspace.fits(unit_bytes(splits, shared_heads(args), width), kWaveBytes)) {
                finish_wave(args);
            }
            for (int split = 0; split < splits; ++split) {
                splits_.push_back({units_.size(), split});
            }
            units_.push_back({row, kv_head, splits, workspace.take<float>(splits * heads * width),
                              workspace.take<SoftmaxPart>(splits * heads)});
        }
    }
    finish_wave(args);
}

void AttentionOp::finish_wave(const op::Attend& args) {
    if (units_.empty()) {
        return;
    }
    ThreadPool& pool = machine_.pool;
    const int splits = static_cast<int>(splits_.size());
    const int heads = shared_heads(args);
    const int shares =
        std::max(1, std::min(divide_up(2 * pool.threads(), splits), heads / kLeastHeadsPerTask));

    pool.run(splits * shares, [&](int task, int thread) {
        const int share = task % shares;
        const int first = share * heads / shares;
        attend(args, splits_[task / shares], first, (share + 1) * heads / shares - first,
               blocks_[thread]);
    });
    pool.run(static_cast<int>(units_.size()),
             [&](int unit, int /*thread*/) { merge(args, units_[unit]); });

    units_.clear();
    splits_.clear();
    machine_.workspace.clear();
}

void AttentionOp::attend(const op::Attend& args, const Split& split, int first_head, int heads,
                         const KeyBlock& block) const {
    const Kernels& kernels = machine_.kernels;
    const Unit& unit = units_[split.unit];
    const RowKeys keys(args, unit.row);
    const int first = split.index * kSplitKeys;
    const int end = std::min(first + kSplitKeys, keys.count());
    const std::ptrdiff_t result = split.index * shared_heads(args) + first_head;

    const Rows queries = {
        at(args.queries, unit.row, unit.kv_head * shared_heads(args) + first_head).data(), heads,
        args.queries.head_stride};
    for (int key = first; key < end; key += kBlock) {
        kernels.dot_keys(queries, block.decode(args.keys, unit.kv_head, keys, key, end),
                         args.queries.width, block.scores(heads, key - first));
    }

    const Rows scores = block.scores(heads, 0);
    for (int head = 0; head < heads; ++head) {
        unit.parts[result + head] =
            kernels.exponentiate(scores.data + head * scores.stride, end - first, args.scale);
    }

    const int width = args.output.width;
    const Rows sums = {unit.sums + result * width, heads, width};
    std::fill_n(sums.data, heads * width, 0);
    for (int key = first; key < end; key += kBlock) {
        kernels.add_weighted(block.scores(heads, key - first),
                             block.decode({&args.values, 1}, unit.kv_head, keys, key, end), width,
                             sums);
    }
}

void AttentionOp::merge(const op::Attend& args, const Unit& unit) const {
    const int heads = shared_heads(args);
    const int width = args.output.width;
    const std::ptrdiff_t end = unit.splits * heads;

    for (int head = 0; head < heads; ++head) {
        float largest = -kInfinity;
        for (std::ptrdiff_t i = head; i < end; i += heads) {
            largest = std::max(largest, unit.parts[i].largest);
        }
        float total = 0;
        for (std::ptrdiff_t i = head; i < end; i += heads) {
            total += std::exp(unit.parts[i].largest - largest) * unit.parts[i].total;
        }

        const auto output = at(args.output, unit.row, unit.kv_head * heads + head);
        std::ranges::fill(output, 0);
        for (std::ptrdiff_t i = head; i < end; i += heads) {
            const float weight = std::exp(unit.parts[i].largest - largest) / total;
            machine_.kernels.add_scaled(output.data(), weight, unit.sums + i * width, width);
        }
    }
}

}  // namespace halfbyte
