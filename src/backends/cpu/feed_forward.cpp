#include "backends/cpu/feed_forward.h"

#include <algorithm>
#include <numeric>

#include "backends/host/host_view.h"

namespace halfbyte {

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
    finish_wave(args.output);
}

void FeedForwardOp::sort_by_expert(const op::FeedForward& args) {
    const int shared = static_cast<int>(args.experts.size());
    const auto for_each_choice = [&](const auto& visit) {
        for (int row = 0; row < args.input.rows; ++row) {
            for (int i = 0; i < args.chosen.width && !args.experts.empty(); ++i) {
                visit(at(args.chosen, row)[i], row, at(args.weights, row)[i]);
            }
            if (args.shared != nullptr) {
                visit(shared, row, 1.0F);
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
    Group group = {&PackedMatrix::of(mlp.gate), &PackedMatrix::of(mlp.up),
                   &PackedMatrix::of(mlp.down)};
    const int width = group.gate->rows;
    const std::size_t row_bytes = Operand::row_bytes(*group.gate) + Operand::row_bytes(*group.up) +
                                  width * sizeof(float) + Operand::row_bytes(*group.down);
    const int pieces = static_cast<int>(divide_up((end - first) * row_bytes, kWaveBytes));
    const int piece_rows = divide_up(end - first, pieces);

    for (; first < end; first += piece_rows) {
        const int rows = std::min(piece_rows, end - first);
        if (!workspace.fits(rows * row_bytes, kWaveBytes)) {
            finish_wave(args.output);
        }
        group.rows = &sorted_rows_[first];
        group.weights = &sorted_weights_[first];
        group.hidden = workspace.take<float>(static_cast<std::size_t>(rows) * width);

        const InputRows input = {at(args.input, 0).data(), args.input.row_stride, rows, group.rows};
        group.gate_input = inputs_.size();
        if (!inputs_.emplace_back(input, *group.gate, workspace).suits(*group.up)) {
            inputs_.emplace_back(input, *group.up, workspace);
        }
        group.up_input = inputs_.size() - 1;

        hiddens_.emplace_back(InputRows{group.hidden, width, rows}, *group.down, workspace);
        groups_.push_back(group);
    }
}

void FeedForwardOp::finish_wave(const Floats& output) {
    if (groups_.empty()) {
        return;
    }
    ThreadPool& pool = machine_.pool;

    tasks_.clear();
    for (std::size_t group = 0; group < groups_.size(); ++group) {
        const PanelRuns runs(*groups_[group].gate, static_cast<int>(groups_.size()), pool);
        for (int run = 0; run < runs.count(); ++run) {
            tasks_.push_back({group, runs.first(run), runs.end(run)});
        }
    }
    prepare_all(inputs_, pool);
    pool.run(static_cast<int>(tasks_.size()),
             [&](int task, int /*thread*/) { compute_hidden(tasks_[task]); });

    // A task owns its columns of the output and takes the experts in order, which fixes the sum.
    const PanelRuns runs(*groups_.front().down, 1, pool);
    prepare_all(hiddens_, pool);
    pool.run(runs.count(),
             [&](int run, int /*thread*/) { add_outputs(runs.first(run), runs.end(run), output); });

    groups_.clear();
    inputs_.clear();
    hiddens_.clear();
    machine_.workspace.clear();
}

void FeedForwardOp::compute_hidden(const HiddenTask& task) const {
    const Kernels& kernels = machine_.kernels;
    const Group& group = groups_[task.group];
    const auto hidden = [&](std::int64_t row, int column) {
        return group.hidden + row * group.gate->rows + column;
    };

    inputs_[group.gate_input].multiply(*group.gate, task.first_panel, task.end_panel,
                                       [&](int row, int column, const float* gates) {
                                           std::copy_n(gates, kernels.panel_width,
                                                       hidden(row, column));
                                       });
    inputs_[group.up_input].multiply(
        *group.up, task.first_panel, task.end_panel, [&](int row, int column, const float* ups) {
            kernels.swiglu(hidden(row, column), ups, kernels.panel_width);
        });
}

void FeedForwardOp::add_outputs(int first_panel, int end_panel, const Floats& output) const {
    const Kernels& kernels = machine_.kernels;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
        const Group& group = groups_[i];
        hiddens_[i].multiply(
            *group.down, first_panel, end_panel, [&](int row, int column, const float* values) {
                kernels.add_scaled(&at(output, group.rows[row])[column], group.weights[row], values,
                                   kernels.panel_width);
            });
    }
}

}  // namespace halfbyte
