// What the GPU kit's script cannot do well in the shell.

#include <nlohmann/json.hpp>

#include <memory>

#include "base/log.h"
#include "base/result_file.h"
#include "cli/commands.h"
#include "cli/flags/model_flags.h"
#include "toolkit/gpu_kit/kit_file.h"
#include "toolkit/gpu_kit/same_bits.h"

namespace halfbyte {
namespace {

Flag kit_file_flag(std::string& path) {
    return required(text_flag("file", "FILE", path, "The kit's results"));
}

Command kit_start_command() {
    const auto model = std::make_shared<ModelOptions>();
    const auto file = std::make_shared<std::string>();
    const auto start = [model, file] {
        const kit::Gpus gpus = kit::find_gpus(*model);
        kit::start_file(*file, gpus);
        fmt::print("{} {} {}\n", gpus.flag, gpus.count, gpus.name);
    };
    return {
        .name = "start",
        .summary = "Note the host in the file, and print the GPUs' kind, number and name",
        .example = "halfbyte kit start gpu-kit.json --device cuda",
        .flags = {kit_file_flag(*file), device_flag(*model)},
        .run = start,
    };
}

Command kit_record_command() {
    const auto run = std::make_shared<kit::PartRun>();
    const auto file = std::make_shared<std::string>();
    Choices<std::string> statuses;
    for (const char* status : {"unfinished", "passed", "failed", "timed_out", "skipped"}) {
        statuses.emplace_back(status, status);
    }

    Flags flags = {
        kit_file_flag(*file),
        required(text_flag("--part", "NAME", run->name, "The part that ran")),
        choice_flag("--status", run->status, statuses, "How it ended"),
        text_flag("--reason", "TEXT", run->reason, "Why it did not pass"),
        number_flag("--seconds", run->seconds, {.least = 0}, "How long it took"),
        text_flag("--folder", "FOLDER", run->folder, "Of its log and its .json and .txt files"),
    };
    return {
        .name = "record",
        .summary = "Add a part's outcome to the file",
        .example = "halfbyte kit record gpu-kit.json --part selftest --status passed",
        .flags = std::move(flags),
        .run = [run, file] { kit::record_part(*file, *run); },
    };
}

Command kit_worst_command() {
    const auto file = std::make_shared<std::string>();
    const auto count = std::make_shared<int>(3);
    const auto print = [file, count] {
        for (const kit::SlowCase& slow : kit::worst_cases(*file, *count)) {
            fmt::print("{} {}\n", slow.rows, slow.name);
        }
    };
    return {
        .name = "worst",
        .summary = "Print the rows and names of the cases furthest from their roofline",
        .example = "halfbyte kit worst gpu-kit.json",
        .flags = {kit_file_flag(*file), number_flag("--count", *count, {}, "Each of another op")},
        .run = print,
    };
}

void run_same_bits(const kit::SameBitsOptions& options, const std::string& output_file) {
    if (!output_file.empty()) {
        check_result_path(output_file, kChecksFormat);
    }
    set_log_level(LogLevel::warning);

    Json result = new_result(kChecksFormat);
    result["subject"] =
        fmt::format("{}, {}", options.model.model_path, options.model.ranks.chosen().name());
    int failures = 0;
    kit::check_same_bits(options, [&](const kit::Check& check) {
        const char* verdict = check.passed ? "passed" : "failed";
        failures += check.passed ? 0 : 1;
        fmt::print("{}: {}. {}\n", check.name, verdict, check.detail);
        flush_results();

        result["checks"].push_back(
            {{"name", check.name}, {"verdict", verdict}, {"detail", check.detail}});
        if (!output_file.empty()) {
            write_json_file(output_file, result);
        }
    });
    if (failures > 0) {
        fail("{} of {} checks failed", failures, result["checks"].size());
    }
}

Command kit_same_bits_command() {
    const auto options = std::make_shared<kit::SameBitsOptions>();
    const auto output_file = std::make_shared<std::string>();
    Flags flags = {
        required(model_path_flag(options->model.model_path)),
        revision_flag(options->model.revision),
        device_flag(options->model),
        number_flag("--tp", options->model.ranks.layout.tp, {1, 64}, "Ranks that share the model"),
        number_flag("--requests", options->requests, {2, 64}, "In the crowd"),
        number_flag("--max-tokens", options->max_tokens, {4, 256}, "Of each answer"),
        output_file_flag(*output_file),
    };
    return {
        .name = "same-bits",
        .summary = "Serve a small model alone, in a crowd and with MTP, and compare the bits",
        .example = "halfbyte kit same-bits --model-path models/tiny-glm --device cuda",
        .flags = std::move(flags),
        .run = [options, output_file] { run_same_bits(*options, *output_file); },
    };
}

}  // namespace

Command kit_command() {
    return {
        .name = "kit",
        .summary = "Steps of the GPU kit's script, which calls them",
        .example = "halfbyte kit start gpu-kit.json",
        .subcommands = {kit_start_command(), kit_record_command(), kit_worst_command(),
                        kit_same_bits_command()},
    };
}

}  // namespace halfbyte
