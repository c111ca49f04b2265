#include "toolkit/quantize/quantize.h"

#include <cmath>
#include <map>
#include <memory>

#include "base/format_bytes.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/common/interrupt.h"
#include "cli/flags/model_flags.h"
#include "runtime/local_model.h"

namespace halfbyte {
namespace {

struct QuantizeArguments {
    std::string model_path;
    std::string revision = kMainRevision;
    std::string output;
    std::string calibration;
    std::optional<int> threads;
    std::uint64_t shard_megabytes = SafetensorsWriter::kDefaultShardBytes / 1'000'000;
    bool dry_run = false;
    QuantizeOptions options;
};

struct Sizes {
    int count = 0;
    std::uint64_t before = 0;
    std::uint64_t after = 0;

    void add(std::uint64_t bytes_before, std::uint64_t bytes_after) {
        ++count;
        before += bytes_before;
        after += bytes_after;
    }
};

void print_sizes(const Quantizer& quantizer) {
    const QuantizationPlan& plan = quantizer.plan();
    std::map<std::tuple<bool, WeightRole, WeightFormat, WeightFormat>, Sizes> groups;
    Sizes others;
    Sizes total;
    double read_before = 0;
    double read_after = 0;

    const auto count = [&](Sizes& group, double share_read, std::uint64_t before,
                           std::uint64_t after) {
        group.add(before, after);
        total.add(before, after);
        read_before += share_read * static_cast<double>(before);
        read_after += share_read * static_cast<double>(after);
    };
    for (const PlannedMatrix& matrix : plan.matrices) {
        const WeightSpec& spec = matrix.spec;
        count(groups[{spec.mtp, spec.role, matrix.source.shape.format, matrix.shape.format}],
              share_read_per_token(plan.config, spec), matrix.source.bytes(),
              matrix.output_bytes());
    }
    for (const WeightSpec& spec : plan.vectors) {
        const std::uint64_t bytes = find_array(quantizer.checkpoint(), spec).bytes;
        count(others, share_read_per_token(plan.config, spec), bytes, bytes);
    }
    for (const PlannedMatrix& matrix : plan.widened_extras) {
        count(others, 0, matrix.source.bytes(), matrix.output_bytes());
    }
    for (const StoredTensor& extra : plan.extras) {
        count(others, 0, extra.bytes, extra.bytes);
    }

    const auto print_row = [](const auto&... cells) {
        fmt::print("{:<24}{:>7}  {:<7}{:<7}{:>10}{:>10}\n", cells...);
    };
    const auto print_group = [&](const std::string& part, std::string_view from,
                                 std::string_view to, const Sizes& sizes) {
        print_row(part, sizes.count, from, to, format_bytes(sizes.before),
                  format_bytes(sizes.after));
    };
    print_row("Part", "Count", "From", "To", "Before", "After");
    for (const auto& [key, sizes] : groups) {
        const auto& [mtp, role, from, to] = key;
        print_group(fmt::format("{}{}", mtp ? "MTP " : "", name_of(role)), name_of(from),
                    name_of(to), sizes);
    }
    print_group("norms and the rest", "", "", others);
    print_group("Total", "", "", total);
    print_row("Read per decoded token", "", "", "", format_bytes(std::llround(read_before)),
              format_bytes(std::llround(read_after)));

    if (const CalibrationText& text = quantizer.calibration_text(); !text.empty()) {
        fmt::print(
            "\nCalibration: {} tokens in {} sequences; their state and statistics take {} of "
            "memory\n",
            count_tokens(text), text.size(),
            format_bytes(calibration_bytes(plan, count_tokens(text))));
    }
    std::fflush(stdout);
}

std::filesystem::path find_input(const QuantizeArguments& arguments) {
    HubOptions hub = HubOptions::from_environment();
    hub.revision = arguments.revision;
    hub.with_side_files = true;
    hub.check_config = read_model_config;
    return resolve_model(arguments.model_path, hub);
}

void quantize(const QuantizeArguments& arguments) {
    if (arguments.output.empty() && !arguments.dry_run) {
        fail("give --output FOLDER, or --dry-run to see the sizes");
    }
    QuantizeOptions options = arguments.options;
    if (!arguments.calibration.empty() && options.scale_rule == ScaleRule::even) {
        fail("--method rtn gives Quark's values, which --calibration would change; leave one out");
    }
    options.calibration_file = arguments.calibration;
    options.threads = arguments.threads.value_or(available_cores());
    options.max_shard_bytes = arguments.shard_megabytes * 1'000'000;
    std::optional<Interrupt> interrupt;
    options.should_stop = [&] { return interrupt->arrived(); };

    const Quantizer quantizer(find_input(arguments), options);
    print_sizes(quantizer);
    if (arguments.dry_run) {
        return;
    }

    interrupt.emplace(Interrupt::Signals::keyboard_and_termination);
    const CalibrationReport report = quantizer.run(arguments.output);
    if (!arguments.calibration.empty()) {
        fmt::print(
            "Calibrated {} experts and MLPs; {} saw fewer than {} tokens and got the search "
            "alone\n",
            report.calibrated, report.with_few_tokens, kLeastCalibrationTokens);
    }
    fmt::print("Wrote {}\n", arguments.output);
}

Flag rule_flag(std::string name, std::optional<WeightFormat> format, std::vector<FormatRule>& rules,
               std::string help) {
    return {
        .names = std::move(name),
        .value_name = "PATTERN",
        .help = std::move(help),
        .set = [&rules, format](const std::string& pattern) { rules.push_back({pattern, format}); },
        .repeats = true};
}

}  // namespace

Command quantize_command() {
    const auto arguments = std::make_shared<QuantizeArguments>();
    QuantizeOptions& options = arguments->options;

    Flags flags = {
        required(model_path_flag(arguments->model_path)),
        revision_flag(arguments->revision),
        text_flag("--output", "FOLDER", arguments->output,
                  "A new or empty folder, or that of a run to resume"),
        choice_flag("--method", options.scale_rule,
                    {{"search", ScaleRule::least_error}, {"rtn", ScaleRule::even}},
                    "search picks each scale by least error; rtn gives Quark's values"),
        switch_flag("--dry-run", arguments->dry_run, true, "Print the sizes and write nothing"),
        number_flag("--threads", arguments->threads, {1, 4096},
                    "Default: the physical cores that this process may use"),
        number_flag("--shard-megabytes", arguments->shard_megabytes, {1, 1'000'000},
                    "The size of the output's files"),
    };
    add_group(flags, "Formats (each may be repeated, and the last that matches wins)",
              {rule_flag("--mxfp4", WeightFormat::mxfp4, options.rules,
                         "By default: routed experts, or a dense model's MLPs"),
               rule_flag("--fp8", WeightFormat::fp8, options.rules, "E4M3, in blocks of 128 x 128"),
               rule_flag("--keep", std::nullopt, options.rules,
                         "Do not quantize; mtp names the MTP layer")});
    add_group(flags, "Calibration",
              {text_flag("--calibration", "FILE", arguments->calibration,
                         "Text, or JSONL or CSV with a field named text"),
               number_flag("--calibration-tokens", options.calibration_tokens,
                           {kLeastCalibrationTokens, 1 << 26}, "The most to use of it"),
               number_flag("--calibration-length", options.calibration_length, {1, 1 << 16},
                           "Tokens in a sequence"),
               text_flag("--cpu-kernels", "NAME", options.kernels,
                         "As for serve; to resume on another kind of CPU")});
    return {
        .name = "quantize",
        .summary = "Convert a checkpoint to MXFP4, in AMD Quark's layout",
        .example =
            "halfbyte quantize --model-path ./GLM-5.2 --output ./GLM-5.2-MXFP4 --calibration "
            "text.jsonl",
        .flags = std::move(flags),
        .run = [arguments] { quantize(*arguments); },
    };
}

}  // namespace halfbyte
