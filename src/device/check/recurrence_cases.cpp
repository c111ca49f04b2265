#include <array>

#include "device/check/op_cases.h"
#include "device/check/recurrent_inputs.h"

namespace halfbyte {
namespace {

constexpr int kScriptSteps = 4;
constexpr int kRowsOfTurn = 28;
constexpr int kStatesOfScript = 3;

/// A run in one step of a sequence. Its states count from the sequence's first.
struct Turn {
    int start = 0;
    op::Run run;
};

using Script = std::array<Turn, kScriptSteps>;

constexpr std::array kScripts = {
    // Drafts, and a state that is left before the first row.
    Script{{{0, {.rows = 5, .settled = 1}},
            {4, {.rows = 2, .held = 1, .settled = -2}},
            {5, {.rows = 1, .held = 2, .settled = 1}},
            {6, {.rows = 1, .held = 6, .settled = 1}}}},
    // Snapshots of tokens that the same run replaces in `recent`.
    Script{{{0, {.rows = 9, .settled = 2}},
            {7, {.rows = 21, .held = 2, .settled = 21, .snapshots = {{{2, 1}, {5, 2}}}}},
            {2, {.rows = 2, .state = 1, .held = 2}},
            {5, {.rows = 2, .state = 2, .held = 5}}}},
    // A prompt, with a snapshot in its middle and one that it does not reach.
    Script{{{0, {.rows = 27, .settled = 26, .snapshots = {{{27, 1}, {17, 1}}}}},
            {17, {.rows = 3, .state = 1, .held = 17, .settled = 3}},
            {27, {.rows = 1, .held = 26, .settled = 1}},
            {}}},
};

/// A case's rows are sequences, which share each step. With many idle runs it passes for decoding.
OpCase delta_rule_case(const std::string& name, const RecurrentShape& shape, bool as_activations,
                       int idle_runs = 1) {
    constexpr int kSequences = kScripts.size();
    constexpr int kRows = kScriptSteps * kSequences * kRowsOfTurn;
    const auto first_row = [](int step, int sequence) {
        return (step * kSequences + sequence) * kRowsOfTurn;
    };

    const auto prepare = [=](Backend& backend) -> RunRows {
        const RecurrentInputs layer(backend, shape, kRows, kSequences * kStatesOfScript);
        return [=, &backend](int first, int count) {
            const int width = shape.heads * shape.value_width;
            const Floats output = as_activations ? backend.allocate_activations(kRows, width)
                                                 : backend.allocate<float>(kRows, width);
            backend.upload(std::vector<float>(std::size_t{kRows} * width), output);

            for (int step = 0; step < kScriptSteps; ++step) {
                std::vector<std::int32_t> positions(count * kRowsOfTurn);
                std::vector<op::Run> runs(idle_runs);
                for (int i = 0; i < count; ++i) {
                    auto [start, run] = kScripts.at(first + i)[step];
                    run.first_row = i * kRowsOfTurn;
                    run.state += (first + i) * kStatesOfScript;
                    for (op::Snapshot& snapshot : run.snapshots) {
                        snapshot.state += (first + i) * kStatesOfScript;
                    }
                    std::iota(&positions[run.first_row], &positions[run.first_row] + run.rows,
                              start);
                    runs.push_back(run);
                }
                layer.run(first_row(step, first), positions, runs, output);
            }

            std::vector<float> results;
            for (int sequence = first; sequence < first + count; ++sequence) {
                for (int step = 0; step < kScriptSteps; ++step) {
                    const Floats rows = output.row_range(first_row(step, sequence), kRowsOfTurn);
                    std::ranges::copy(backend.download(rows), std::back_inserter(results));
                }
            }
            return results;
        };
    };
    return {"delta rule " + name, kSequences, as_activations ? kBf16Error : kFloatError, false,
            prepare};
}

/// Each head's gates follow its values, as in a projection of queries.
OpCase strided_gate_case() {
    constexpr int kHeads = 3;
    constexpr int kWidth = 288;
    return small_case("gate of strided heads", kFloatError,
                      [](Backend& backend, CaseInputs& make, int first, int count) {
                          const Floats both =
                              make.activations(kSmallCaseRows, 2 * kHeads * kWidth, 6)
                                  .row_range(first, count)
                                  .split_heads(kHeads);
                          const Floats output = backend.allocate<float>(count, kHeads * kWidth);
                          backend.run(op::Gate{.input = both.columns(0, kWidth),
                                               .gates = both.columns(kWidth, kWidth),
                                               .output = output.split_heads(kHeads)});
                          return backend.download(output);
                      });
}

OpCase normed_gate_case(op::GateFunction function, int width) {
    constexpr int kHeads = 5;
    return small_case(
        fmt::format("gate in place after a norm of {}", width), kBf16Error,
        [=](Backend& backend, CaseInputs& make, int first, int count) {
            const auto rows = [&](float size) {
                return make.activations(kSmallCaseRows, kHeads * width, size)
                    .row_range(first, count);
            };
            const Floats values = rows(0.01F);
            const Floats gates = rows(6);
            backend.run(op::Gate{values.split_heads(kHeads), gates.split_heads(kHeads), function,
                                 make.floats(1, width), 1e-5F, values.split_heads(kHeads)});
            return backend.download(values);
        });
}

}  // namespace

std::vector<OpCase> recurrence_cases() {
    return {
        delta_rule_case("with a floor, 1x128x128", {1, 1, 128, 128, true, -5}, true),
        delta_rule_case("with a floor, 3x32x32", {3, 3, 32, 32, true, -5}, false),
        delta_rule_case("with shared keys, 4x32x64", {2, 4, 32, 64}, false, 30),
        delta_rule_case("of two taps, 1x64x32", {1, 1, 64, 32, true, 0, 2}, false),
        strided_gate_case(),
        normed_gate_case(op::GateFunction::silu, 128),
        normed_gate_case(op::GateFunction::sigmoid, 32),
    };
}

}  // namespace halfbyte
