#include "device/kernel_choices.h"

#include <algorithm>

#include "base/rounding.h"

namespace halfbyte {

std::string OpShape::name() const {
    const std::string matrix = fmt::format("{} {}x{}", name_of(format), outputs, inputs);
    if (op == Op::linear) {
        return matrices == 1 ? "linear " + matrix
                             : fmt::format("linear {}, {} heads", matrix, matrices);
    }
    if (op == Op::router) {
        return "router " + matrix;
    }
    const std::string stage = (op == Op::down ? "down " : "") + matrix;
    return top_k == 0 ? "MLP " + stage : fmt::format("MoE {}, {} of {}", stage, top_k, matrices);
}

OpShape shape_of(const op::Linear& args) {
    return {OpShape::Op::linear, args.matrix->format, args.matrix->rows, args.matrix->columns};
}

OpShape shape_of(const op::HeadLinear& args) {
    OpShape shape = shape_of(op::Linear{.matrix = args.matrices.front()});
    shape.matrices = static_cast<int>(args.matrices.size());
    return shape;
}

OpShape shape_of(const op::FeedForward& args) {
    const bool routed = !args.experts.empty();
    const Matrix& gate = *(routed ? args.experts.front() : *args.shared).gate;
    return {.op = OpShape::Op::feed_forward,
            .format = gate.format,
            .outputs = gate.rows,
            .inputs = gate.columns,
            .matrices = routed ? static_cast<int>(args.experts.size()) : 1,
            .top_k = routed ? divide_up(args.chosen.width, args.expert_sets) : 0};
}

OpShape down_shape_of(const op::FeedForward& args) {
    const Matrix& down = *(args.experts.empty() ? *args.shared : args.experts.front()).down;
    const OpShape gate = shape_of(args);
    return {OpShape::Op::down, down.format, down.rows, down.columns, gate.matrices, gate.top_k};
}

OpShape router_shape_of(const op::Linear& router) {
    OpShape shape = shape_of(router);
    shape.op = OpShape::Op::router;
    return shape;
}

int bucket_of(int rows) {
    const auto* bucket = std::lower_bound(kRowBuckets.begin(), kRowBuckets.end() - 1, rows);
    return static_cast<int>(bucket - kRowBuckets.begin());
}

void KernelChoices::set(const OpShape& shape, int bucket, int variant) {
    variants_[shape].at(std::min(bucket, bucket_of(most_rows))) = variant;
    ++version_;
}

void KernelChoices::clear() {
    variants_.clear();
    ++version_;
}

int KernelChoices::find(const OpShape& shape, int rows) {
    if (on_find) {
        on_find(shape, rows);
    }
    const auto [entry, is_new] = variants_.try_emplace(shape);
    if (is_new) {
        ++untuned_shapes_;
        if (on_untuned) {
            on_untuned(shape);
        }
    }
    return entry->second[bucket_of(std::min(rows, most_rows))];
}

}  // namespace halfbyte
