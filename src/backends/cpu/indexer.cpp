#include "backends/cpu/indexer.h"

#include <numeric>

#include "backends/host/top_k.h"

namespace halfbyte {
namespace {

constexpr int kStretchKeys = 512;

}  // namespace

std::size_t IndexerOp::workspace_bytes(const OpLimits& limits) {
    return sizeof(float) * round_up(limits.context_length, kBlock);
}

void IndexerOp::run(const op::SelectKeys& args) {
    Workspace& workspace = machine_.workspace;

    workspace.clear();
    for (int row = 0; row < args.batch.rows(); ++row) {
        const int length = RowKeys(args.batch, row).count();
        if (length <= args.selected.width) {
            const auto all = at(args.selected, row).first(length);
            std::iota(all.begin(), all.end(), 0);
            continue;
        }

        const int padded = round_up(length, kBlock);
        if (!workspace.fits(padded * sizeof(float), kWaveBytes)) {
            finish_wave(args);
        }
        rows_.push_back({row, std::span(workspace.take<float>(padded), length)});
        for (int key = 0; key < length; key += kStretchKeys) {
            stretches_.push_back({rows_.back(), key});
        }
    }
    finish_wave(args);
}

void IndexerOp::finish_wave(const op::SelectKeys& args) {
    machine_.pool.run(static_cast<int>(stretches_.size()), [&](int task, int thread) {
        score(args, stretches_[task], blocks_[thread]);
    });
    machine_.pool.run(static_cast<int>(rows_.size()), [&](int task, int /*thread*/) {
        choose_top(rows_[task].scores, at(args.selected, rows_[task].row));
    });

    rows_.clear();
    stretches_.clear();
    machine_.workspace.clear();
}

void IndexerOp::score(const op::SelectKeys& args, const Stretch& stretch,
                      const KeyBlock& block) const {
    const Kernels& kernels = machine_.kernels;
    const int row = stretch.row.row;
    const RowKeys keys(args.batch, row);
    const int end = std::min(stretch.first_key + kStretchKeys, keys.count());

    const Rows queries = {at(args.queries, row).data(), args.queries.heads,
                          args.queries.head_stride};
    const Rows head_scores = block.scores(queries.count, 0);
    for (int key = stretch.first_key; key < end; key += kBlock) {
        kernels.dot_keys(queries, block.decode({&args.keys, 1}, 0, keys, key, end),
                         args.queries.width, head_scores);
        kernels.sum_rectified(head_scores, at(args.head_weights, row).data(),
                              &stretch.row.scores[key]);
    }
}

}  // namespace halfbyte
