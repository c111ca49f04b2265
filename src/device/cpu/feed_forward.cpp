#include "device/cpu/feed_forward.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/rounding.h"
#include "device/host/functions.h"
#include "device/host/host_view.h"

namespace halfbyte {

FeedForwardOp::Projection::Projection(const Matrix* matrix, const Floats& bias)
    : matrix(&PackedMatrix::of(matrix)), bias(bias ? at(bias, 0).data() : nullptr) {}

void FeedForwardOp::run(const op::FeedForward& args) {
    machine_.pool.run(args.output.rows,
                      [&](int row, int /*thread*/) { std::ranges::fill(at(args.output, row), 0); });
    sort_by_expert(args);

    machine_.workspace.clear();
    int first = 0;
    for (std::size_t expert = 0; expert < expert_ends_.size(); ++expert) {
        const int end = expert_ends_[expert];
        if (end > first) {
            const bool routed = expert < args.experts.size();
            add_groups(args, routed ? args.experts[expert] : *args.shared, first, end);
        }
        first = end;
    }
    finish_wave(args);
}

void FeedForwardOp::sort_by_expert(const op::FeedForward& args) {
    const int shared = static_cast<int>(args.experts.size());
    const auto for_each_choice = [&](const auto& visit) {
        for (int row = 0; row < args.input.rows; ++row) {
            for (int i = 0; i < args.chosen.width && !args.experts.empty(); ++i) {
                const int expert = at(args.chosen, row)[i] - args.first_expert();
                if (expert >= 0 && expert < shared) {
                    visit(expert, row, at(args.weights, row)[i]);
                }
            }
            if (args.shared != nullptr) {
                visit(shared, row, args.shared_gate ? sigmoid(value_at(args.shared_gate, row)) : 1);
            }
        }
    };

    expert_ends_.assign(shared + 1, 0);
    for_each_choice([&](int expert, int /*row*/, float /*weight*/) { ++expert_ends_[expert]; });
    sorted_rows_.resize(std::reduce(expert_ends_.begin(), expert_ends_.end()));
    sorted_weights_.resize(sorted_rows_.size());

    // Each expert's entry starts at its first place, and has reached its end once all are placed.
    std::exclusive_scan(expert_ends_.begin(), expert_ends_.end(), expert_ends_.begin(), 0);
    for_each_choice([&](int expert, int row, float weight) {
        const int place = expert_ends_[expert]++;
        sorted_rows_[place] = row;
        sorted_weights_[place] = weight;
    });
}

void FeedForwardOp::add_groups(const op::FeedForward& args, const op::Mlp& mlp, int first,
                               int end) {
    Workspace& workspace = machine_.workspace;
    Group group = {{mlp.gate, mlp.gate_bias}, {mlp.up, mlp.up_bias}, {mlp.down, mlp.down_bias}};
    const PackedMatrix& gate = *group.gate.matrix;
    const PackedMatrix& up = *group.up.matrix;
    const PackedMatrix& down = *group.down.matrix;
    const auto bytes_for = [](const PackedMatrix& matrix) {
        return Operand::row_bytes(matrix.kernel(), matrix.columns);
    };
    const bool one_input = &gate.kernel() == &up.kernel();
    const std::size_t row_bytes =
        bytes_for(gate) + (one_input ? 0 : bytes_for(up)) + bytes_for(down);
    const int pieces = static_cast<int>(divide_up((end - first) * row_bytes, kWaveBytes));
    const int piece_rows = divide_up(end - first, pieces);
    const int most_rows = machine_.tiling.tile_rows;
    const TileRows tile_rows =
        TileRows::of(gate.kernel(), std::min(most_rows, up.kernel().tile_rows));

    for (; first < end; first += piece_rows) {
        const int rows = std::min(piece_rows, end - first);
        if (!workspace.fits(rows * row_bytes, kWaveBytes)) {
            finish_wave(args);
        }
        group.rows = &sorted_rows_[first];
        group.weights = &sorted_weights_[first];

        const auto add_input = [&](const PackedMatrix& matrix) {
            inputs_.emplace_back(matrix, rows, tile_rows, workspace);
            input_rows_.push_back(group.rows);
            return inputs_.size() - 1;
        };
        group.gate_input = add_input(gate);
        group.up_input = one_input ? group.gate_input : add_input(up);
        hiddens_.emplace_back(down, rows, TileRows::of(down.kernel(), most_rows), workspace);
        groups_.push_back(group);
    }
}

void FeedForwardOp::finish_wave(const op::FeedForward& args) {
    if (groups_.empty()) {
        return;
    }
    ThreadPool& pool = machine_.pool;
    const InputRows input(args.input, args.converted);
    fill_all(inputs_, pool,
             [&](int index, int row) { input.fill(inputs_[index], row, input_rows_[index][row]); });

    list_hidden_tasks();
    pool.run(static_cast<int>(tasks_.size()),
             [&](int task, int /*thread*/) { compute_hidden(tasks_[task], args.swiglu); });

    // A task owns its columns of the output and takes the experts in order, which fixes the sum.
    const OutputRuns runs(*groups_.front().down.matrix, 1, machine_);
    pool.run(runs.count(), [&](int run, int /*thread*/) {
        add_outputs(runs.first(run), runs.end(run), args.output);
    });

    groups_.clear();
    inputs_.clear();
    input_rows_.clear();
    hiddens_.clear();
    machine_.workspace.clear();
}

/// A group with many of the wave's rows, such as the shared expert's, is cut as if fewer were
/// beside it. Or else the other threads would wait for its long tasks.
void FeedForwardOp::list_hidden_tasks() {
    const int all_rows = std::transform_reduce(hiddens_.begin(), hiddens_.end(), 0, std::plus{},
                                               std::mem_fn(&Operand::rows));
    tasks_.clear();
    for (std::size_t group = 0; group < groups_.size(); ++group) {
        const int alike =
            std::min(static_cast<int>(groups_.size()), all_rows / hiddens_[group].rows());
        const OutputRuns runs(*groups_[group].gate.matrix, alike, machine_);
        for (int run = 0; run < runs.count(); ++run) {
            tasks_.push_back({group, runs.first(run), runs.end(run)});
        }
    }
}

void FeedForwardOp::compute_hidden(const HiddenTask& task, const op::Swiglu& swiglu) const {
    const Group& group = groups_[task.group];
    const Operand& input = inputs_[group.gate_input];
    alignas(64) float gates[kMaxTileRows][kBlock];
    alignas(64) float ups[kMaxTileRows][kBlock];

    for (int tile = 0; tile < input.tiles(); ++tile) {
        const int first = input.first_row(tile);
        const int rows = input.rows_in(tile);
        for (int column = task.first_output; column < task.end_output; column += kBlock) {
            multiply_block(input, tile, group.gate, column, gates[0]);
            multiply_block(inputs_[group.up_input], tile, group.up, column, ups[0]);
            machine_.kernels.swiglu(gates[0], ups[0], rows * kBlock, swiglu.limit, swiglu.steepness,
                                    swiglu.offset);
            for (int row = 0; row < rows; ++row) {
                hiddens_[task.group].set(first + row, gates[row], column, kBlock);
            }
        }
    }
}

void FeedForwardOp::add_outputs(int first_output, int end_output, const Floats& output) const {
    alignas(64) float products[kMaxTileRows][kBlock];

    for (std::size_t index = 0; index < groups_.size(); ++index) {
        const Group& group = groups_[index];
        const Operand& hidden = hiddens_[index];
        for (int tile = 0; tile < hidden.tiles(); ++tile) {
            const int first = hidden.first_row(tile);
            const int rows = hidden.rows_in(tile);
            for (int column = first_output; column < end_output; column += kBlock) {
                const auto sums = [&](int row) {
                    return &at(output, group.rows[first + row])[column];
                };
                for (int row = 0; row < rows; ++row) {
                    __builtin_prefetch(sums(row), 1, 2);
                    __builtin_prefetch(sums(row) + kBlock / 2, 1, 2);
                }
                multiply_block(hidden, tile, group.down, column, products[0]);
                for (int row = 0; row < rows; ++row) {
                    machine_.kernels.add_scaled(sums(row), group.weights[first + row],
                                                products[row], kBlock);
                }
            }
        }
    }
}

/// One block of outputs, which is as many panels as it takes.
void FeedForwardOp::multiply_block(const Operand& operand, int tile, const Projection& projection,
                                   int column, float* products) const {
    const PackedMatrix& matrix = *projection.matrix;
    for (int done = 0; done < kBlock; done += matrix.panel_width()) {
        operand.multiply(tile, matrix.panel_at(column + done, machine_.tiling), products + done,
                         kBlock);
    }
    if (projection.bias != nullptr) {
        for (int row = 0, rows = operand.rows_in(tile); row < rows; ++row) {
            machine_.kernels.add_scaled(products + row * kBlock, 1, projection.bias + column,
                                        kBlock);
        }
    }
}

}  // namespace halfbyte
