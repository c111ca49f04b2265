#include "device/cpu/cpu_backend.h"

#include "base/system.h"
#include "device/cpu/attention.h"
#include "device/cpu/delta_rule.h"
#include "device/cpu/feed_forward.h"
#include "device/cpu/indexer.h"
#include "device/cpu/linear.h"
#include "device/cpu/pooling.h"
#include "device/cpu/streams.h"
#include "device/host/host_backend.h"
#include "device/host/transpose.h"

namespace halfbyte {
namespace {

class CpuBackend final : public HostBackend {
public:
    CpuBackend(const Kernels& kernels, int threads) : machine_{kernels, ThreadPool(threads)} {}

    std::string describe() const override {
        return fmt::format("cpu, {} thread(s), {} kernels ({})", machine_.pool.threads(),
                           machine_.kernels.name, machine_.kernels.summary);
    }

    std::string tuning_key() const override {
        return fmt::format("{}, {}, {} thread(s)", cpu_name(), machine_.kernels.name,
                           machine_.pool.threads());
    }

    std::vector<std::string> variants(const OpShape& /*shape*/, int rows) const override {
        std::vector<std::string> names;
        for (const Tiling& tiling : tilings_for(rows)) {
            names.push_back(tiling.name());
        }
        return names;
    }

    const Matrix* load(const StoredMatrix& stored) override {
        return keep(
            std::make_unique<PackedMatrix>(stored, machine_.kernels, arena(), machine_.pool));
    }

    const Matrix* load_transposed(const StoredMatrix& stored) override {
        return load(transpose(stored, WeightFormat::bf16));
    }

    void reserve(const OpLimits& limits) override {
        // A wave can exceed its size by one row, or be a single row that is larger.
        const std::size_t bytes =
            kWaveBytes + std::max({kWaveBytes, AttentionOp::workspace_bytes(limits),
                                   IndexerOp::workspace_bytes(limits)});
        machine_.workspace = Workspace({arena().allocate(bytes), bytes});

        panels_.clear();
        for (int thread = 0; thread < machine_.pool.threads(); ++thread) {
            panels_.emplace_back(machine_.kernels, limits,
                                 arena().allocate(KeyPanels::bytes(limits)));
        }
    }

private:
    void compute(const op::RmsNorm& args) override {
        const Kernels& kernels = machine_.kernels;
        const int width = args.input.width;
        const InputRows output(args.output, args.converted);
        for_each_row(args.input.rows, [&](int row) {
            for (int head = 0; head < args.input.heads; ++head) {
                float* input = at(args.input, row, head).data();
                if (!args.addends.empty()) {
                    const auto sum = add_parts(args.addends, row, head, at(args.output, row, head));
                    kernels.add_scaled(input, 1, sum.data(), width);
                }
                kernels.rms_norm(input, at(args.weight, 0).data(), args.epsilon, width,
                                 at(args.output, row, head).data());
            }
            output.convert(row);
        });
    }

    void compute(const op::Linear& args) override {
        choose_tiling(args);
        linear_.run(args.input, args.converted, {&args.matrix, 1}, args.bias, args.output);
    }

    void compute(const op::HeadLinear& args) override {
        choose_tiling(args);
        linear_.run(args.input, {}, args.matrices, {}, args.output);
    }

    void compute(const op::SelectKeys& args) override { indexer_.run(args); }
    void compute(const op::Attend& args) override { attention_.run(args); }

    void compute(const op::FeedForward& args) override {
        choose_tiling(args);
        feed_forward_.run(args);
    }

    void compute(const op::Gate& args) override {
        const Kernels& kernels = machine_.kernels;
        const int heads = args.input.heads;
        const int width = args.input.width;
        ensure(width % kBlock == 0, "a gated head is whole blocks");
        for_each_row(args.input.rows * heads, [&](int index) {
            const auto head_of = [&](const Floats& all) {
                return at(all, index / heads, index % heads).data();
            };
            const float* input = head_of(args.input);
            float* output = head_of(args.output);
            if (args.weight) {
                kernels.rms_norm(input, at(args.weight, 0).data(), args.epsilon, width, output);
                input = output;
            }
            kernels.recurrence.apply_gates(input, head_of(args.gates),
                                           args.function == op::GateFunction::silu, width, output);
        });
    }

    void compute(const op::DeltaRule& args) override { delta_rule_.run(args); }

    void compute(const op::Pool& args) override { pool_entries(machine_, args); }
    void compute(const op::WriteStreams& args) override { write_streams(machine_, args); }
    void compute(const op::ReadStreams& args) override { read_streams(machine_, args); }

    template <class Op>
    void choose_tiling(const Op& args) {
        const int rows = args.input.rows;
        machine_.tiling = tilings_for(rows)[choices().find(shape_of(args), rows)];
    }

    void for_each_row(int rows, FunctionRef<void(int)> work) override {
        const int tasks = std::min(rows, 4 * machine_.pool.threads());
        machine_.pool.run(tasks, [&](std::int64_t task, int /*thread*/) {
            for (int row = task * rows / tasks; row < (task + 1) * rows / tasks; ++row) {
                work(row);
            }
        });
    }

    void decode_row(const Matrix* matrix, int row, std::span<float> out) const override {
        PackedMatrix::of(matrix).decode_row(row, out);
    }

    const LogitMath& logit_math() const override { return machine_.kernels.logits; }

    Machine machine_;
    std::vector<KeyPanels> panels_;  // one for each thread
    LinearOp linear_{machine_};
    FeedForwardOp feed_forward_{machine_};
    DeltaRuleOp delta_rule_{machine_};
    AttentionOp attention_{machine_, panels_};
    IndexerOp indexer_{machine_, panels_};
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const Kernels& kernels, int threads) {
    return std::make_unique<CpuBackend>(kernels, threads);
}

}  // namespace halfbyte
