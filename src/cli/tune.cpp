#include <algorithm>

#include "base/log.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/common/find_config.h"
#include "cli/common/interrupt.h"
#include "cli/flags/model_flags.h"
#include "runtime/loading/devices.h"
#include "toolkit/common/cold_bytes.h"
#include "toolkit/common/stopwatch.h"
#include "toolkit/tune/locked_table.h"
#include "toolkit/tune/tuner.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

struct TuneArguments {
    ModelOptions model;
    double budget = 300;
    bool retune = false;
};

void print_ending(const TuneResult& result, double seconds, const fs::path& file) {
    for (const std::string& rejection : result.rejections) {
        log_warning("Rejected for {}", rejection);
    }
    for (const std::string& failure : result.failures) {
        log_error("Not tuned: {}", failure);
    }
    if (result.tuned + result.left == 0) {
        fmt::print("{} has every case already; --retune times them again.\n", file.string());
        return;
    }
    fmt::print("Timed {} case(s) in {:.0f} s. The table is {}\n", result.tuned, seconds,
               file.string());
    if (result.left > 0) {
        fmt::print("{} are left. Run it again to time those that the table lacks.\n", result.left);
    }
}

void run_tune(const TuneArguments& arguments) {
    const Stopwatch stopwatch;
    const ModelOptions& options = arguments.model;
    const Layout layout = options.ranks.chosen();
    const int threads = options.threads.value_or(std::max(1, available_cores() / layout.ranks()));
    const std::unique_ptr<Backend> device = make_backend(options, threads);

    const fs::path config_file =
        find_config(options.model_path, Architectures::known, options.revision);
    const ModelConfig config = read_model_config(config_file);
    Checkpoint checkpoint = stored_or_declared(config_file, config);
    quantize_at_load(checkpoint, config, options.quantization);
    const ModelShapes model = find_all_shapes(config, checkpoint, *device, layout);
    if (model.shapes.empty()) {
        fail("there is nothing to tune: this device ({}) has one kernel for each op",
             device->describe());
    }

    LockedTable locked(options, *device);
    const Interrupt interrupt(Interrupt::Signals::keyboard_and_termination);
    log_info("Tuning {} shapes on {}, for up to {} s. Ctrl-C keeps what is done",
             model.shapes.size(), device->tuning_key(), arguments.budget);

    TuneOptions tuning = {
        .make_device = [&] { return make_backend(options, threads); },
        .cold_bytes = cold_bytes_for(is_gpu(chosen_device(options)) ? 0 : threads),
        .retune = arguments.retune,
        .should_stop =
            [&] { return interrupt.arrived() || stopwatch.seconds() >= arguments.budget; },
        .on_entry = [&] { locked.save(); },
    };
    const TuneResult result = tune(model, tuning, locked.table);
    locked.save();

    fmt::print("{}", format_gains(model, locked.table));
    print_ending(result, stopwatch.seconds(), locked.file());
    if (interrupt.arrived()) {
        fail("interrupted");
    }
    if (!result.failures.empty()) {
        throw ExitStatus(1);
    }
}

}  // namespace

Command tune_command() {
    const auto arguments = std::make_shared<TuneArguments>();

    Flags flags = {
        required(text_flag("--model-path,--model", "FOLDER|FILE|ID", arguments->model.model_path,
                           "A checkpoint, just its config.json, or its id on the hub")),
        revision_flag(arguments->model.revision),
        number_flag("--time-budget", arguments->budget, {0, 1e6},
                    "Seconds. What matters most comes first, and the next run goes on"),
        switch_flag("--retune", arguments->retune, true, "Time again what the table has already"),
        tuning_table_flag(arguments->model),
    };
    add_group(flags, "As the model will be served", device_flags(arguments->model));
    add_group(flags, "As the model will be served", layout_flags(arguments->model.ranks));
    return {
        .name = "tune",
        .summary = "Find this machine's fastest kernels for a model's shapes",
        .example = "halfbyte tune --model-path zai-org/GLM-5.2 --quantization mxfp4",
        .flags = std::move(flags),
        .run = [arguments] { run_tune(*arguments); },
    };
}

}  // namespace halfbyte
