#include "backends/gpu/self_check.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "load/gpus.h"
#include "profile/machine_limits.h"
#include "profile/timing.h"
#include "profile/timing_backend.h"

namespace halfbyte {
namespace {

struct SelftestOptions {
    ModelOptions model;
    std::string filter;
    int rounds = 5;
};

struct Roof {
    Peaks peaks;
    std::string source;
};

/// Dense rates, in multiply-adds: 4-bit weights, BF16, and float32, which a GPU narrows to BF16.
Roof published_roof(gpu::Chip chip) {
    switch (chip) {
        case gpu::Chip::gfx950:
            return {{8e12, {{2.5e15, 1.25e15, 1.25e15}}}, "the MI355X's data sheet"};
        case gpu::Chip::gfx942:
            return {{5.3e12, {{6.5e14, 6.5e14, 6.5e14}}}, "the MI300X's data sheet"};
        default:
            return {{3.35e12, {{4.95e14, 4.95e14, 4.95e14}}}, "the H100 SXM's data sheet"};
    }
}

class Selftest {
public:
    explicit Selftest(const SelftestOptions& options)
        : options_(options), threads_(options.model.threads.value_or(available_cores())) {
        if (is_gpu(chosen_device(options.model))) {
            gpu_ = open_gpu(options.model);
            check_.emplace(*gpu_);
        }
        fmt::print("Device: {}\n", gpu_ ? gpu_->describe() : open(nullptr)->describe());
        if (!gpu_) {
            log_info("Measuring this machine's limits");
            roof_ = {MachineLimits(find_kernels(options.model.kernels), threads_).measure_all(),
                     "this machine, measured now"};
        } else if (!gpu_->device().info().emulated) {
            roof_ = published_roof(gpu_->device().info().chip);
        }

        if (roof_) {
            fmt::print("Roofline: {:.0f} GB/s and {:.3g} BF16 TFLOP/s, from {}\n",
                       roof_->peaks.bytes / 1e9,
                       2 * roof_->peaks.multiply_adds[Arithmetic::bf16] / 1e12, roof_->source);
        } else {
            fmt::print(
                "Emulation says nothing of speed. It counts the cache lines that each launch reads "
                "and writes.\n");
        }
        print_line("\nCase", "Error", "Allowed", roof_ ? "Time, us" : "Moved, KB",
                   roof_ ? "Roofline" : "Least, KB", "Ratio");
    }

    /// Returns whether it passed.
    bool run(const OpCase& op_case, bool counts_traffic) {
        const SelfCheck::Verdict verdict = check_ ? check_->check(op_case) : check_on_cpu(op_case);
        std::array<std::string, 3> cells;
        if (!verdict.failure && (roof_ || counts_traffic)) {
            const auto [measured, least] = measure(op_case);
            cells = {fmt::format("{:.1f}", measured), fmt::format("{:.1f}", least),
                     least > 0 ? fmt::format("{:.2f}", measured / least) : ""};
        }
        print_line(op_case.name, fmt::format("{:.1e}", verdict.error),
                   fmt::format("{:.1e}", verdict.tolerance), cells[0], cells[1], cells[2]);
        if (verdict.failure) {
            fmt::print("  FAILED: {}\n", *verdict.failure);
        }
        return !verdict.failure;
    }

private:
    template <class... Cells>
    static void print_line(std::string_view name, const Cells&... cells) {
        std::string line = fmt::format("{:<{}}", name, name.starts_with('\n') ? 57 : 56);
        ((line += fmt::format(" {:>10}", cells)), ...);
        fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
        std::fflush(stdout);
    }

    std::unique_ptr<Backend> open(std::size_t* traffic) const {
        std::unique_ptr<Backend> backend =
            gpu_ ? open_gpu(options_.model, 0, traffic) : make_backend(options_.model, threads_);
        backend->reserve(kCaseLimits);
        return backend;
    }

    SelfCheck::Verdict check_on_cpu(const OpCase& op_case) const {
        const auto reference = make_reference_backend(options_.model.activations);
        SelfCheck::Verdict verdict = {
            relative_error(op_case.prepare(*open(nullptr))(0, op_case.rows),
                           op_case.prepare(*reference)(0, op_case.rows)),
            op_case.tolerance};
        if (!(verdict.error <= verdict.tolerance)) {
            verdict.failure = "the error is more than is allowed";
        }
        return verdict;
    }

    /// Microseconds, or in emulation kilobytes, and the least that they could be.
    std::pair<double, double> measure(const OpCase& op_case) const {
        std::size_t traffic = 0;
        TimingBackend timer(open(&traffic));
        const RunRows run_rows = op_case.prepare(timer);
        timer.take_calls();
        traffic = 0;

        Work work;
        std::vector<double> seconds(roof_ ? options_.rounds : 1);
        for (double& total : seconds) {
            run_rows(0, op_case.rows);
            work = {};
            for (const TimedCall& call : timer.take_calls().calls) {
                total += call.seconds;
                work += call.work;
            }
        }
        if (!roof_) {
            return {static_cast<double>(traffic) / 1e3, work.bytes / 1e3};
        }
        return {1e6 * median(seconds), 1e6 * roof_->peaks.least_seconds(work)};
    }

    const SelftestOptions& options_;
    int threads_;
    std::unique_ptr<GpuBackend> gpu_;
    std::optional<SelfCheck> check_;
    std::optional<Roof> roof_;
};

void selftest(const SelftestOptions& options) {
    Selftest test(options);
    int count = 0;
    int failures = 0;
    const auto run_all = [&](const std::vector<OpCase>& cases, bool counts_traffic) {
        for (const OpCase& op_case : cases) {
            if (op_case.name.find(options.filter) != std::string::npos) {
                ++count;
                failures += test.run(op_case, counts_traffic) ? 0 : 1;
            }
        }
    };
    run_all(op_cases(), false);
    run_all(full_size_cases(), true);

    if (count == 0) {
        fail("no case has '{}' in its name", options.filter);
    }
    if (failures > 0) {
        fail("{} of {} cases failed", failures, count);
    }
    fmt::print("\nAll {} cases passed.\n", count);
}

}  // namespace

Command selftest_command() {
    const auto options = std::make_shared<SelftestOptions>();
    Flags flags = device_flags(options->model);
    std::erase_if(flags, [](const Flag& flag) {
        return !is_among(flag.names,
                         {"--device", "--threads", "--cpu-kernels", "--activation-dtype"});
    });
    flags.push_back(
        text_flag("--filter", "TEXT", options->filter, "Only the cases with this in their name"));
    flags.push_back(number_flag("--rounds", options->rounds, {1, 10'000},
                                "Timings of each case, for a median"));
    return {
        .name = "selftest",
        .summary = "Compare every op of a device with the reference, and time it",
        .example = "halfbyte selftest --device hip",
        .flags = std::move(flags),
        .run = [options] { selftest(*options); },
    };
}

}  // namespace halfbyte
