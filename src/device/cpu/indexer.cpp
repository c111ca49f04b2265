#include "device/cpu/indexer.h"

#include <limits>
#include <numeric>

#include "base/rounding.h"
#include "device/host/top_k.h"

namespace halfbyte {
namespace {

constexpr int kStretchKeys = 2 * kSplitKeys;
constexpr int kMostJoinedRows = 4;

/// Replaces the numbers of a row's selected keys with their slots or positions.
void name_selected(const op::SelectKeys& args, int row) {
    const RowKeys keys(args.batch, row);
    for (std::int32_t& key :
         at(args.selected, row).first(std::min(keys.count(), args.selected.width))) {
        key = args.gives_positions ? keys.first() + key : static_cast<std::int32_t>(keys.slot(key));
    }
}

}  // namespace

std::size_t IndexerOp::workspace_bytes(const OpLimits& limits) {
    return sizeof(float) * kMostJoinedRows * round_up(limits.context_length, kBlock);
}

void IndexerOp::run(const op::SelectKeys& args) {
    Workspace& workspace = machine_.workspace;
    const int most_rows = std::min(kMostJoinedRows, kJoinedHeads / args.queries.heads);
    const auto keys_of = [&](int row) { return RowKeys(args.batch, row).count(); };

    workspace.clear();
    for (int row = 0; row < args.batch.rows();) {
        if (keys_of(row) <= args.selected.width) {
            const auto all = at(args.selected, row).first(keys_of(row));
            std::iota(all.begin(), all.end(), 0);
            name_selected(args, row);
            ++row;
            continue;
        }

        const RowRun rows = join_rows(args.batch, row, most_rows, std::numeric_limits<int>::max());
        const std::ptrdiff_t padded = round_up(keys_of(rows.last()), kBlock);
        if (!workspace.fits(rows.count * padded * sizeof(float), kWaveBytes)) {
            finish_wave(args);
        }
        const Rows scores = {workspace.take<float>(rows.count * padded), rows.count, padded};
        for (int key = 0; key < padded; key += kStretchKeys) {
            stretches_.push_back({rows, scores, key});
        }
        for (; row <= rows.last(); ++row) {
            rows_.push_back(
                {row, std::span(scores.data + (row - rows.first) * padded, keys_of(row))});
        }
    }
    finish_wave(args);
}

void IndexerOp::finish_wave(const op::SelectKeys& args) {
    machine_.pool.run(static_cast<int>(stretches_.size()), [&](int task, int thread) {
        score(args, stretches_[task], panels_[thread]);
    });
    machine_.pool.run(static_cast<int>(rows_.size()), [&](int task, int /*thread*/) {
        choose_top(rows_[task].scores, at(args.selected, rows_[task].row));
        name_selected(args, rows_[task].row);
    });

    rows_.clear();
    stretches_.clear();
    machine_.workspace.clear();
}

void IndexerOp::score(const op::SelectKeys& args, const Stretch& stretch, KeyPanels& panels) const {
    const Kernels& kernels = machine_.kernels;
    const RowRun& rows = stretch.rows;
    const int heads = args.queries.heads;

    const Operand queries = panels.query_operand(rows.count * heads, args.queries.width);
    for (int i = 0; i < queries.rows(); ++i) {
        queries.set(i, at(args.queries, rows.first + i / heads, i % heads).data(), 0,
                    args.queries.width);
    }

    const RowKeys keys(args.batch, rows.last());
    const int end = std::min(stretch.first_key + kStretchKeys, keys.count());
    float* products = panels.scores(queries.rows()).data;
    const int width = kernels.panel_width;

    for (int first = stretch.first_key; first < end; first += kSplitKeys) {
        const int count = std::min(kSplitKeys, end - first);
        panels.locate(keys, {first, first + count});
        panels.find({&args.keys, 1}, 0);
        for (int key = 0; key < count; key += width) {
            queries.multiply(panels.pack_keys(key), products, width);
            for (int i = 0; i < rows.count; ++i) {
                kernels.sum_rectified(
                    products + i * heads * width, heads,
                    at(args.head_weights, rows.first + i).data(),
                    stretch.scores.data + i * stretch.scores.stride + first + key);
            }
        }
    }
}

}  // namespace halfbyte
