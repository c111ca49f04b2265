#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/progress.h"
#include "base/result_file.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/common/find_config.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/workload_flags.h"
#include "device/cpu/cpu_backend.h"
#include "model/load_weights.h"
#include "runtime/loading/shell_quote.h"
#include "toolkit/plan/forecast_report.h"

namespace halfbyte {
namespace {

// Enough to fill a batch, and for a steady p95.
constexpr int kPlannedRequests = 300;
constexpr int kRequestsOfAClosedStream = 4;

struct PlanOptions {
    std::string model_path;
    std::string revision = kMainRevision;
    std::optional<WeightFormat> quantization;
    std::string hardware;
    std::optional<int> gpus;
    std::optional<int> tp;
    std::optional<int> dp;
    std::optional<int> ep;
    std::optional<int> max_running;
    std::optional<int> chunk_size;
    std::optional<int> page_size;
    bool speculates = true;

    std::optional<double> price;
    double utilization = 1;
    std::string output_file;

    bench::WorkloadOptions workload;
    plan::Question question = {.accept_length = 3.61, .search = {.precision = 0.05}};
};

bench::Workload planned_workload(bench::WorkloadOptions options) {
    if (!options.num_prompts && !options.duration && options.trace.empty()) {
        const std::optional<int> streams = bench::Workload(options).options().max_concurrency;
        options.num_prompts = streams ? kRequestsOfAClosedStream * *streams : kPlannedRequests;
    }
    return bench::Workload(options);
}

plan::Hardware planned_hardware(const PlanOptions& options) {
    if (!is_among(options.hardware, {"local", "this", "this-machine", "cpu"})) {
        return plan::find_hardware(options.hardware);
    }
    log_info("Measuring this machine");

    // Ranks divide the machine.
    const int ranks = options.gpus.value_or(1);
    const int threads = available_cores();
    MachineLimits limits(find_kernels("auto"), threads);
    plan::Hardware share =
        plan::measure_this_machine(*make_cpu_backend(find_kernels("auto"), threads), limits);
    for (double* all : {&share.memory_bytes, &share.read_bytes, &share.fp4, &share.fp8, &share.bf16,
                        &share.fp32, &share.link_bytes}) {
        *all /= ranks;
    }
    return share;
}

plan::Subject subject_of(const PlanOptions& options, const plan::Question& question,
                         const bench::Workload& workload) {
    const SizingOptions& sizing = question.sizing;
    const bool is_file = std::filesystem::is_regular_file(options.model_path);
    const bool names_checkpoint =
        !is_file && options.quantization.value_or(WeightFormat::mxfp4) == WeightFormat::mxfp4;

    plan::Subject subject = {options.model_path, workload.describe()};
    subject.serve_command = fmt::format(
        "halfbyte serve --model-path {}{} --kv-cache-dtype {} --chunked-prefill-size {} "
        "--page-size {}",
        names_checkpoint ? for_shell(options.model_path) : "CHECKPOINT",
        options.quantization == WeightFormat::mxfp4 ? " --quantization mxfp4" : "",
        sizing.cache_format == CacheFormat::bf16 ? "bf16" : "fp8_e4m3", sizing.chunk_size,
        sizing.page_size);
    if (!sizing.may_run_fewer) {
        subject.serve_command += fmt::format(" --max-running-requests {}", sizing.max_running);
    }
    if (names_checkpoint && options.revision != kMainRevision) {
        subject.serve_command += " --revision " + for_shell(options.revision);
    }

    if (options.price) {
        subject.rental = {question.gpus, *options.price, options.utilization};
        subject.price_source = "as given";
    } else if (const std::optional<Price> price = built_in_price(question.hardware.name)) {
        subject.rental = {question.gpus, price->usd_per_gpu_hour, options.utilization};
        subject.price_source = fmt::format("{}, {}", price->source, price->date);
    }
    return subject;
}

void run_plan(const PlanOptions& options) {
    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kPlanFormat);
    }
    const bench::Workload workload = planned_workload(options.workload);
    const std::filesystem::path config_file =
        find_config(options.model_path, Architectures::known, options.revision);
    const ModelConfig config = read_model_config(config_file);
    Checkpoint checkpoint = stored_or_declared(config_file, config);
    if (workload.longest_request() > config.max_positions) {
        fail("the workload's longest request has {} tokens, but the model's config allows {}",
             workload.longest_request(), config.max_positions);
    }
    if (options.quantization) {
        plan::pretend_quantized(checkpoint, config, *options.quantization);
    }

    plan::Question question = options.question;
    question.hardware = planned_hardware(options);
    const bool on_cpu = !question.hardware.gpus;
    question.gpus = options.gpus.value_or(on_cpu ? 1 : 8);
    question.sizing.chunk_size =
        options.chunk_size.value_or(on_cpu ? SizingOptions{}.chunk_size : kMaxChunkSize);
    question.sizing.page_size = options.page_size.value_or(on_cpu ? SizingOptions{}.page_size : 64);
    question.sizing.max_running = options.max_running.value_or(SizingOptions{}.max_running);
    question.sizing.may_run_fewer =
        !options.max_running && !largest_capacity(config, question.sizing).groups.empty();
    question.uses_mtp = options.speculates && has_mtp_layer(config, checkpoint);
    if (!question.uses_mtp && question.draft_depth.value_or(0) > 0) {
        fail("--speculative-num-steps needs a model with an MTP layer, and speculation on");
    }

    std::vector<Layout> layouts = plan::layouts_for(question.gpus, config);
    std::erase_if(layouts, [&](const Layout& layout) {
        return layout.tp != options.tp.value_or(layout.tp) ||
               layout.dp != options.dp.value_or(layout.dp) ||
               layout.ep != options.ep.value_or(layout.ep);
    });
    if (layouts.empty()) {
        fail("no layout of {} GPU(s) has that --tp, --dp and --ep-size", question.gpus);
    }
    std::vector<plan::Forecast> forecasts(layouts.size());
    {
        Progress progress("Simulating", layouts.size(), "layouts");
        ThreadPool(available_cores())
            .run(static_cast<int>(layouts.size()), [&](int index, int /*thread*/) {
                forecasts[index] =
                    plan::forecast(layouts[index], config, checkpoint,
                                   *make_cpu_backend(find_kernels("auto"), 1), workload, question);
                progress.add(1);
            });
    }
    plan::rank_forecasts(forecasts);

    const plan::Subject subject = subject_of(options, question, workload);
    fmt::print("{}", plan::describe_forecasts(forecasts, subject, question));
    if (!options.output_file.empty()) {
        write_json_file(options.output_file, plan::forecasts_as_json(forecasts, subject, question));
    }
}

Flags planned_server_flags(PlanOptions& options) {
    plan::Question& question = options.question;
    return {
        number_flag("--tp,--tp-size", options.tp, {}, "Only layouts with this. Default: all"),
        number_flag("--dp,--dp-size", options.dp, {}, "Likewise"),
        number_flag("--ep-size,--ep", options.ep, {}, "Likewise"),
        choice_flag("--kv-cache-dtype", question.sizing.cache_format,
                    {{"fp8_e4m3", CacheFormat::fp8_e4m3}, {"bf16", CacheFormat::bf16}},
                    "As for serve"),
        choice_flag("--speculative-algorithm", options.speculates,
                    {{"auto", true}, {"EAGLE", true}, {"NEXTN", true}, {"none", false}},
                    "auto is the MTP layer, if there is one"),
        number_flag("--speculative-num-steps", question.draft_depth, {0, kMaxDrafts},
                    "Default: the best for each layout"),
        number_flag("--accept-length", question.accept_length, {1, 6},
                    "Tokens a step at 5 drafts; other depths follow from it"),
        number_flag("--mem-fraction-static", question.memory_fraction, {0.01, 1},
                    "Of a device's memory, for weights, scratch and the cache"),
        number_flag("--max-running-requests", options.max_running, {1, 1024},
                    "Default: 256, or fewer if their windows and states need it"),
        number_flag("--chunked-prefill-size", options.chunk_size, {1, kMaxChunkSize},
                    "Default: 4096, or on this machine serve's"),
        number_flag("--page-size", options.page_size, {1, 64},
                    "Default: 64, or on this machine serve's"),
    };
}

}  // namespace

Command plan_command() {
    const auto options = std::make_shared<PlanOptions>();

    Flags flags = {
        required(text_flag("--model-path,--model", "FOLDER|FILE|ID", options->model_path,
                           "A checkpoint, just its config.json, or its id on the hub")),
        revision_flag(options->revision),
        choice_flag("--quantization", options->quantization,
                    {{"none", std::nullopt},
                     {"mxfp4", WeightFormat::mxfp4},
                     {"modelopt_fp4", WeightFormat::nvfp4},
                     {"nvfp4", WeightFormat::nvfp4},
                     {"fp8", WeightFormat::fp8}},
                    "As if the checkpoint were so. The 4-bit formats are for routed experts only"),
        required(text_flag("--hardware", "NAME|FILE", options->hardware,
                           "mi355x, mi300x, b200, b300, h200, local (this machine), or a file")),
        number_flag("--gpus", options->gpus, {1, 256}, "Default: 8, or on this machine one rank"),
        number_flag("--price-per-gpu-hour", options->price, {1e-9, 1e6},
                    "In dollars. Default: the built-in price, if there is one"),
        number_flag("--utilization,--utilisation", options->utilization, {1e-6, 1},
                    "The share of the paid time in which there is work"),
        output_file_flag(options->output_file),
    };
    add_group(flags, "The server", planned_server_flags(*options));
    add_workload_flags(flags, options->workload);
    add_bound_flags(flags, options->question.bound, options->question.search);
    return {
        .name = "plan",
        .summary = "Simulate every layout on hardware that you have not rented yet",
        .example =
            "halfbyte plan --model-path zai-org/GLM-5.2 --quantization mxfp4 --hardware mi355x "
            "--gpus 8 --preset 20k --max-ttft 5",
        .flags = std::move(flags),
        .run = [options] { run_plan(*options); },
    };
}

}  // namespace halfbyte
