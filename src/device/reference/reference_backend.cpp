#include "device/reference/reference_backend.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/numbers.h"
#include "device/host/functions.h"
#include "device/host/host_backend.h"
#include "device/host/host_view.h"
#include "device/host/transpose.h"
#include "device/reference/definitions.h"

namespace halfbyte {
namespace {

using namespace reference;

struct PlainMatrix final : Matrix {
    PlainMatrix(const StoredMatrix& stored, ActivationFormat activations)
        : Matrix(stored.shape),
          band(stored.read_all()),
          inputs(stored.shape.format == WeightFormat::mxfp4 ? activations
                                                            : ActivationFormat::wide) {}

    MatrixBand band;
    ActivationFormat inputs;
};

const MatrixBand& band_of(const Matrix* matrix) {
    return static_cast<const PlainMatrix*>(matrix)->band;
}

/// The matrix times each input. Taking them together decodes each weight only once.
std::vector<Vector> multiply(const Matrix* matrix, const std::vector<Vector>& inputs) {
    std::vector<Vector> outputs(inputs.size(), Vector(matrix->rows));
    Vector weights(matrix->columns);
    for (int row = 0; row < matrix->rows && !inputs.empty(); ++row) {
        band_of(matrix).decode_row(row, weights);
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            outputs[i][row] = dot(weights, inputs[i]);
        }
    }
    return outputs;
}

void round_to_mx(std::span<float> values, bool to_fp4) {
    for (; !values.empty(); values = values.subspan(kMxBlock)) {
        const auto block = values.first(kMxBlock);
        const auto magnitude = [](float value) { return std::abs(value); };
        const float largest = magnitude(std::ranges::max(block, {}, magnitude));
        const float scale =
            from_e8m0(to_fp4 ? even_scale_code(largest) : mxfp8_scale_code(largest));
        for (float& value : block) {
            if (std::isfinite(value)) {
                value = scale * (to_fp4 ? kE2m1Values[round_to_e2m1(value / scale).code]
                                        : from_e4m3(to_e4m3(value / scale)));
            }
        }
    }
}

/// A linear layer: `multiply`, after any rounding that the matrix wants of its inputs.
std::vector<Vector> apply_linear(const Matrix* matrix, const Floats& bias,
                                 std::vector<Vector> inputs) {
    const ActivationFormat format = static_cast<const PlainMatrix*>(matrix)->inputs;
    if (format == ActivationFormat::fp8 || format == ActivationFormat::fp4) {
        for (Vector& input : inputs) {
            round_to_mx(input, format == ActivationFormat::fp4);
        }
    }
    std::vector<Vector> outputs = multiply(matrix, inputs);
    for (std::size_t i = 0; i < outputs.size() && bias; ++i) {
        add_scaled(outputs[i], 1, at(bias, 0));
    }
    return outputs;
}

std::vector<Vector> apply_mlp(const op::Mlp& mlp, const op::Swiglu& swiglu,
                              const std::vector<Vector>& inputs) {
    std::vector<Vector> hidden = apply_linear(mlp.gate, mlp.gate_bias, inputs);
    const std::vector<Vector> ups = apply_linear(mlp.up, mlp.up_bias, inputs);
    for (std::size_t i = 0; i < hidden.size(); ++i) {
        std::ranges::transform(hidden[i], ups[i], hidden[i].begin(), [&](float gate, float up) {
            gate = std::min(gate, swiglu.limit);
            up = std::clamp(up, -swiglu.limit, swiglu.limit);
            return gate / (1 + std::exp(-swiglu.steepness * gate)) * (up + swiglu.offset);
        });
    }
    return apply_linear(mlp.down, mlp.down_bias, std::move(hidden));
}

std::vector<Vector> rows_of(const Floats& tensor, int head = 0) {
    std::vector<Vector> rows(tensor.rows);
    for (int row = 0; row < tensor.rows; ++row) {
        rows[row] = copy_of(at(tensor, row, head));
    }
    return rows;
}

void write_rows(const std::vector<Vector>& rows, const Floats& tensor, int head = 0) {
    for (int row = 0; row < tensor.rows; ++row) {
        std::ranges::copy(rows[row], at(tensor, row, head).begin());
    }
}

void attend_head(const op::Attend& args, int row, int head) {
    const RowKeys keys(args, row);
    const int kv_head = head / (args.queries.heads / args.values.shape.heads);

    Vector weights(keys.count());
    for (int key = 0; key < keys.count(); ++key) {
        weights[key] = args.scale * dot(at(args.queries, row, head),
                                        read_cached(args.keys, keys.slot(key), kv_head));
    }
    if (args.sinks) {
        weights.push_back(at(args.sinks, 0)[head]);
    }
    softmax(weights);

    const auto output = at(args.output, row, head);
    std::ranges::fill(output, 0);
    for (int key = 0; key < keys.count(); ++key) {
        add_scaled(output, weights[key], read_cached({&args.values, 1}, keys.slot(key), kv_head));
    }
}

void select_row(const op::SelectKeys& args, int row) {
    const RowKeys keys(args.batch, row);
    Vector scores(keys.count());
    for (int index = 0; index < keys.count(); ++index) {
        const Vector key = read_cached({&args.keys, 1}, keys.slot(index), 0);
        for (int head = 0; head < args.queries.heads; ++head) {
            scores[index] += at(args.head_weights, row)[head] *
                             std::max(0.0F, dot(at(args.queries, row, head), key));
        }
    }

    std::vector<std::int32_t> best(keys.count());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::stable_sort(best, [&](int a, int b) { return scores[a] > scores[b]; });
    best.resize(std::min(args.selected.width, keys.count()));
    std::ranges::sort(best);
    std::ranges::transform(best, at(args.selected, row).begin(), [&](int key) {
        return args.gives_positions ? keys.first() + key
                                    : static_cast<std::int32_t>(keys.slot(key));
    });
}

void add_expert(const op::FeedForward& args, int expert) {
    std::vector<Vector> inputs;
    std::vector<std::pair<int, float>> users;
    for (int row = 0; row < args.input.rows; ++row) {
        for (int choice = 0; choice < args.chosen.width; ++choice) {
            if (at(args.chosen, row)[choice] == args.first_expert() + expert) {
                inputs.push_back(copy_of(at(args.input, row)));
                users.emplace_back(row, at(args.weights, row)[choice]);
            }
        }
    }
    const std::vector<Vector> outputs = apply_mlp(args.experts[expert], args.swiglu, inputs);
    for (std::size_t i = 0; i < users.size(); ++i) {
        add_scaled(at(args.output, users[i].first), users[i].second, outputs[i]);
    }
}

float largest_logit(const float* values, int size) {
    const std::span all(values, size);
    const bool finite = std::ranges::all_of(all, [](float value) { return std::isfinite(value); });
    return finite ? std::ranges::max(all) : kNan;
}

float weight_above(const float* logits, int size, LogitScale scale, float level) {
    double total = 0;  // a float32 chain over a whole vocabulary would drop its long tail
    for (const float logit : std::span(logits, size)) {
        total += logit > level ? std::exp((logit - scale.largest) * scale.factor) : 0;
    }
    return static_cast<float>(total);
}

constexpr LogitMath kReferenceLogitMath = {
    .largest = largest_logit,
    .weight_above = weight_above,
    .skip_below = [](const float*, int first, int, float) { return first; },
    .skip_losers = [](const float*, int first, int, LogitScale, std::uint64_t,
                      float) { return first; },
};

class ReferenceBackend final : public HostBackend {
public:
    explicit ReferenceBackend(ActivationFormat activations) : activations_(activations) {}

    std::string describe() const override {
        constexpr std::array kRounding = {"", "", "; MXFP4 by FP8 activations",
                                          "; MXFP4 by FP4 activations"};
        return fmt::format("reference, plain float32 on one thread{}",
                           kRounding.at(static_cast<std::size_t>(activations_)));
    }

    CacheFormat cache_format(CacheFormat /*requested*/) const override { return CacheFormat::f32; }

    const Matrix* load(const StoredMatrix& stored) override {
        return keep(std::make_unique<PlainMatrix>(stored, activations_));
    }

    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return load(transpose(stored, WeightFormat::f32));
    }

    void reserve(const OpLimits& /*limits*/) override {}

private:
    void compute(const op::RmsNorm& args) override {
        for (int row = 0; row < args.input.rows; ++row) {
            for (int head = 0; head < args.input.heads; ++head) {
                const auto input = at(args.input, row, head);
                if (!args.addends.empty()) {
                    add_scaled(input, 1,
                               add_parts(args.addends, row, head, at(args.output, row, head)));
                }
                const float scale = inverse_rms(input, args.epsilon);
                std::ranges::transform(
                    input, at(args.weight, 0), at(args.output, row, head).begin(),
                    [&](float value, float weight) { return value * scale * weight; });
            }
        }
    }

    void compute(const op::Linear& args) override {
        write_rows(apply_linear(args.matrix, args.bias, rows_of(args.input)), args.output);
    }

    void compute(const op::HeadLinear& args) override {
        for (int head = 0; head < args.input.heads; ++head) {
            write_rows(multiply(args.matrices[head], rows_of(args.input, head)), args.output, head);
        }
    }

    void compute(const op::SelectKeys& args) override {
        for (int row = 0; row < args.batch.rows(); ++row) {
            select_row(args, row);
        }
    }

    void compute(const op::Attend& args) override {
        for (int row = 0; row < args.batch.rows(); ++row) {
            for (int head = 0; head < args.queries.heads; ++head) {
                attend_head(args, row, head);
            }
        }
    }

    void compute(const op::FeedForward& args) override {
        for (int row = 0; row < args.output.rows; ++row) {
            std::ranges::fill(at(args.output, row), 0);
        }
        for (int expert = 0; expert < std::ssize(args.experts); ++expert) {
            add_expert(args, expert);
        }
        if (args.shared != nullptr) {
            const std::vector<Vector> shared =
                apply_mlp(*args.shared, args.swiglu, rows_of(args.input));
            for (int row = 0; row < args.output.rows; ++row) {
                const float weight =
                    args.shared_gate ? sigmoid(value_at(args.shared_gate, row)) : 1;
                add_scaled(at(args.output, row), weight, shared[row]);
            }
        }
    }

    void compute(const op::Gate& args) override { define(args); }
    void compute(const op::DeltaRule& args) override { define(args); }
    void compute(const op::Pool& args) override { define(args); }
    void compute(const op::WriteStreams& args) override { define(args); }
    void compute(const op::ReadStreams& args) override { define(args); }

    void for_each_row(int rows, FunctionRef<void(int)> work) override {
        for (int row = 0; row < rows; ++row) {
            work(row);
        }
    }

    void decode_row(const Matrix* matrix, int row, std::span<float> out) const override {
        band_of(matrix).decode_row(row, out);
    }

    const LogitMath& logit_math() const override { return kReferenceLogitMath; }

    ActivationFormat activations_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(ActivationFormat activations) {
    return std::make_unique<ReferenceBackend>(activations);
}

}  // namespace halfbyte
