#include "device/fused_ops.h"

namespace halfbyte {
namespace {

struct PartLister {
    FunctionRef<void(const AnyOp&)> visit;

    void operator()(const op::Linears& args) const {
        for (const op::Linear& part : args.parts) {
            if (part.matrix != nullptr && part.input.rows > 0) {
                visit(part);
            }
        }
    }

    void operator()(const op::FinishHeads& args) const {
        for (const op::HeadSteps& part : args.parts) {
            if (part.values.rows > 0) {
                list_steps(part, args.batch.row_range(0, part.values.rows), args.angles);
            }
        }
    }

    void operator()(const op::RotateAndSelect& args) const {
        visit(args.rotate);
        visit(args.select);
    }

    void operator()(const op::RotateAndAttend& args) const {
        visit(args.rotate);
        visit(args.attend);
    }

    void operator()(const op::RouteAndFeed& args) const {
        visit(args.router);
        visit(args.route);
        if (args.gate.matrix != nullptr) {
            visit(args.gate);
        }
        visit(args.mlps);
    }

    void operator()(const op::PassStreams& args) const {
        if (!args.sum.parts.empty()) {
            visit(args.sum);
            visit(args.write);
        }
        visit(args.read);
        visit(args.norm);
    }

    void list_steps(const op::HeadSteps& steps, const Batch& batch, const Floats& angles) const {
        const Floats& values = steps.values;
        if (steps.bias) {
            visit(op::LayerNorm{values, steps.weight, steps.bias, steps.epsilon});
        } else if (steps.weight) {
            visit(op::RmsNorm{.input = values,
                              .weight = steps.weight,
                              .epsilon = steps.epsilon,
                              .output = steps.normed ? steps.normed : values});
        }
        if (steps.turned > 0) {
            const Floats turned = values.columns(steps.first_turned, steps.turned);
            visit(op::Rotate{turned, angles.first_rows(values.rows), steps.pairing, turned});
        }
        if (steps.cache.memory != nullptr) {
            visit(op::Store{batch, values, steps.cache});
        }
    }
};

}  // namespace

void for_each_part(const FusedOp& call, FunctionRef<void(const AnyOp&)> visit) {
    std::visit(PartLister{visit}, call);
}

}  // namespace halfbyte
