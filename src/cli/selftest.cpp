#include "toolkit/selftest/selftest.h"

#include "base/log.h"
#include "base/result_file.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/flags/model_flags.h"
#include "runtime/loading/devices.h"
#include "toolkit/common/cold_bytes.h"
#include "toolkit/profile/machine_limits.h"
#include "toolkit/profile/roofline.h"

namespace halfbyte {
namespace {

constexpr CeilingSizes kGpuCeilings = {std::size_t{1} << 30, 8192, 1000};
constexpr CeilingSizes kCpuCeilings = {std::size_t{1} << 30, 2048};
constexpr CeilingSizes kEmulatedCeilings = {std::size_t{1} << 20, 128, 1000};

struct SelftestOptions {
    ModelOptions model;
    std::string filter;
    std::vector<int> rows;
    bool ceilings = false;
    int rounds = 5;
    std::string output_file;
};

struct ChosenCases {
    std::vector<OpCase> small;
    std::vector<TimedCase> timed;

    bool empty() const { return small.empty() && timed.empty(); }
};

ChosenCases choose_cases(const SelftestOptions& options, bool emulated) {
    ChosenCases cases;
    const auto add = [&]<class Case>(std::vector<Case>& to, const std::vector<Case>& more) {
        std::ranges::copy_if(more, std::back_inserter(to), [&](const Case& one) {
            return one.name.find(options.filter) != std::string::npos;
        });
    };
    for (const int rows : options.rows) {
        add(cases.timed, glm_cases_with_rows(rows));
    }
    if (options.rows.empty() && !options.ceilings) {
        add(cases.small, op_cases());
        add(cases.timed, glm_decode_cases());
        if (!emulated || options.filter.starts_with("prefill")) {
            add(cases.timed, glm_prefill_cases());
        } else if (options.filter.empty()) {
            log_info(
                "The cases of prefill are left out, as they take minutes to emulate. "
                "--filter prefill runs them");
        }
    }
    if (cases.empty() && !options.filter.empty()) {
        fail("no case has '{}' in its name", options.filter);
    }
    return cases;
}

/// Opens the device once, to learn what it is, and says so.
SelftestSetup find_setup(const SelftestOptions& options, SelftestResult& result) {
    const ModelOptions& model = options.model;
    SelftestSetup setup = {.activations = model.activations, .rounds = options.rounds};
    Roofline roofline;
    if (is_gpu(chosen_device(model))) {
        const std::unique_ptr<GpuBackend> gpu = open_gpu(model);
        setup.open = [&](std::size_t* traffic) { return open_gpu(model, 0, traffic); };
        setup.activations = gpu->activations();
        result.device = gpu->describe();
        roofline = published_roofline(gpu->device().info().chip);
    } else {
        const int threads = model.threads.value_or(available_cores());
        setup.open = [&, threads](std::size_t*) { return make_backend(model, threads); };
        setup.cold_bytes = cold_bytes_for(threads);
        result.device = make_backend(model, threads)->describe();
        log_info("Measuring this machine's limits");
        roofline = {MachineLimits(find_kernels(model.kernels), threads).measure_all(),
                    "this machine, measured now"};
    }

    fmt::print("Device: {}\n", result.device);
    if (result.emulated) {
        fmt::print(
            "Emulation says nothing of speed. It counts the cache lines that each launch reads and "
            "writes.\n");
        return setup;
    }
    setup.peaks = roofline.peaks;
    fmt::print("Roofline: {:.0f} GB/s and {:.3g} BF16 TFLOP/s, from {}\n",
               roofline.peaks.bytes / 1e9,
               2 * roofline.peaks.multiply_adds[Arithmetic::bf16] / 1e12, roofline.source);
    return setup;
}

CeilingSizes ceiling_sizes(Device device) {
    if (is_emulated(device)) {
        return kEmulatedCeilings;
    }
    return is_gpu(device) ? kGpuCeilings : kCpuCeilings;
}

void selftest(const SelftestOptions& options) {
    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kSelftestFormat);
    }
    const Device device = chosen_device(options.model);
    SelftestResult result = {.emulated = is_emulated(device)};
    const ChosenCases cases = choose_cases(options, result.emulated);
    const SelftestSetup setup = find_setup(options, result);

    // After each finding, so that a device that hangs loses none.
    const auto publish = [&](const std::string& text) {
        fmt::print("{}", text);
        std::fflush(stdout);
        if (!options.output_file.empty()) {
            write_json_file(options.output_file, to_json(result));
        }
    };
    publish("\n");

    if (options.ceilings) {
        measure_ceilings(setup, ceiling_sizes(device), [&](const Ceiling& ceiling) {
            publish(format_ceiling(result.ceilings.emplace_back(ceiling)));
        });
    }
    if (!cases.empty()) {
        publish((options.ceilings ? "\n" : "") + format_case_heading(result.emulated));
    }
    Selftest test(setup);
    for (const OpCase& op_case : cases.small) {
        publish(format_case(result.cases.emplace_back(test.run(op_case))));
    }
    for (const TimedCase& timed_case : cases.timed) {
        publish(format_case(result.cases.emplace_back(test.run(timed_case))));
    }
    result.complete = true;
    publish("");

    const auto failures = std::ranges::count_if(
        result.cases, [](const CaseResult& one) { return one.failure.has_value(); });
    if (failures > 0) {
        fail("{} of {} cases failed", failures, result.cases.size());
    }
    if (!cases.empty()) {
        fmt::print("\nAll {} cases passed.\n", result.cases.size());
    }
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
    flags.push_back(output_file_flag(options->output_file));
    add_group(flags, "Instead of the usual cases",
              {list_flag("--rows", options->rows, {1, kMostTimedRows},
                         "Every hot op of GLM-5.2, at each of these numbers of rows"),
               switch_flag("--ceilings", options->ceilings, true,
                           "A large copy, a large product and a graph of 1,000 empty kernels")});
    return {
        .name = "selftest",
        .summary = "Compare every op of a device with the reference, and time the hot ones",
        .example = "halfbyte selftest --device hip",
        .flags = std::move(flags),
        .run = [options] { selftest(*options); },
    };
}

}  // namespace halfbyte
