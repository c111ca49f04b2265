#pragma once

#include "base/rounding.h"
#include "device/check/case_inputs.h"

namespace halfbyte {

struct RecurrentShape {
    int key_heads = 0;
    int heads = 0;
    int key_width = 0;
    int value_width = 0;
    bool decay_for_each_key = false;
    float floor = 0;
    int taps = 4;
};

/// A seeded layer of the delta rule. Its states start as NaNs, which no result may meet.
class RecurrentInputs {
public:
    static constexpr int kMostUnsettled = 9;

    RecurrentInputs(Backend& backend, const RecurrentShape& shape, int rows, int states)
        : backend_(backend) {
        CaseInputs make(backend);
        const int keys = shape.key_heads * shape.key_width;
        const int values = shape.heads * shape.value_width;
        const int decays = shape.heads * (shape.decay_for_each_key ? shape.key_width : 1);

        projected = make.activations(rows, 2 * keys + values, 2);
        const Floats taps = make.floats(shape.taps, projected.width);
        const auto part = [&](int first, int width, int heads) {
            return op::Convolved{projected.columns(first, width).split_heads(heads),
                                 taps.columns(first, width)};
        };
        const auto nans = [&](int width) {
            return backend.constant(std::vector<float>(std::size_t{1} * states * width, kNan),
                                    width);
        };
        const int ring = shape.taps - 1 + kMostUnsettled;
        const int token_width = round_up(projected.width + decays + shape.heads, 4);

        args = {.queries = part(0, keys, shape.key_heads),
                .keys = part(keys, keys, shape.key_heads),
                .values = part(2 * keys, values, shape.heads),
                .strengths = make.floats(rows, shape.heads, 3),
                .decays = make.floats(rows, decays, 8),
                .decay_bias = make.floats(1, decays, 3),
                .log_rates = make.floats(1, shape.heads),
                .floor = shape.floor,
                .matrices = nans(values * shape.key_width),
                .recent = nans(ring * token_width).split_heads(ring)};
    }

    /// The rows of one step have the inputs from `first_row`.
    void run(int first_row, const std::vector<std::int32_t>& positions,
             const std::vector<op::Run>& runs, const Floats& output) const {
        op::DeltaRule step = args;
        step.positions = backend_.constant(positions, 1);
        step.runs = backend_.constant(runs, 1);
        step.output = output.split_heads(args.values.input.heads);
        for (Floats* rows : {&step.queries.input, &step.keys.input, &step.values.input,
                             &step.strengths, &step.decays, &step.output}) {
            *rows = rows->row_range(first_row, step.positions.rows);
        }
        backend_.run(step);
    }

    Floats projected;  // the queries, keys and values
    op::DeltaRule args;

private:
    Backend& backend_;
};

}  // namespace halfbyte
