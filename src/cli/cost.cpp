// `cost` and `report`, which read the same files and take the same prices.

#include "base/log.h"
#include "base/result_file.h"
#include "cli/commands.h"
#include "toolkit/bench/ramp_report.h"
#include "toolkit/report/compose.h"
#include "toolkit/report/formats.h"
#include "toolkit/report/pricing.h"

namespace halfbyte {
namespace {

struct CostOptions {
    std::vector<std::string> files;
    std::vector<double> tokens_per_second;
    std::optional<double> output_len;
    report::PriceOptions prices;
    std::string output_file;
};

struct ReportOptions {
    std::vector<std::string> files;
    report::PriceOptions prices;
    std::string title = "Speed, cost and accuracy";
    std::vector<std::string> output_files;
};

Flag paths_flag(std::string names, std::vector<std::string>& paths, std::string help) {
    return {.names = std::move(names),
            .value_name = "PATH",
            .help = std::move(help),
            .set = [&paths](const std::string& path) { paths.push_back(path); },
            .repeats = true};
}

/// Values in the order given, between commas or by repeating the flag.
template <class Value, class Parse>
Flag per_system_flag(const std::string& names, const std::string& value_name,
                     std::vector<Value>& values, Parse parse, const std::string& help) {
    const auto set = [&values, parse](const std::string& text) {
        for (const std::string& piece : split_list(text)) {
            values.push_back(parse(piece));
        }
    };
    return {.names = names, .value_name = value_name, .help = help, .set = set, .repeats = true};
}

template <class Number>
Flag per_system_flag(const std::string& names, std::vector<Number>& values,
                     std::type_identity_t<Range<Number>> range, const std::string& help) {
    return per_system_flag(
        names, "N,...", values, [range](const std::string& text) { return range.parse(text); },
        help);
}

void add_price_flags(Flags& flags, report::PriceOptions& prices) {
    flags.push_back(switch_flag("--price-anyway", prices.anyway, true,
                                "Even a speed that the client, or drafts on random prompts, set"));
    add_group(flags, "Prices: one value for all the systems, or one for each",
              {
                  per_system_flag("--gpus", prices.gpus, {1, 1'000'000},
                                  "That made the tokens together. Default: the file's"),
                  per_system_flag("--price-per-gpu-hour", prices.usd_per_gpu_hour, {1e-6, 1e6},
                                  "In dollars. Default: the hardware's built-in price"),
                  per_system_flag("--hardware", "NAME,...", prices.hardware, std::identity(),
                                  "Such as mi355x or b200. Default: the file's"),
                  per_system_flag("--utilization,--utilisation", prices.utilization, {1e-6, 1},
                                  "The share of the paid time in which there is work. Default: 1"),
              });
}

void run_cost(const CostOptions& options) {
    std::vector<report::System> systems = report::read_results(options.files).systems;
    for (const double tokens_per_second : options.tokens_per_second) {
        systems.push_back({
            .name = fmt::format("system {}", systems.size() + 1),
            .output_throughput = tokens_per_second,
            .request_throughput = options.output_len ? tokens_per_second / *options.output_len : 0,
            .basis = "as given",
        });
    }
    if (systems.empty()) {
        fail("give a result of `bench` or `plan`, or --tokens-per-second");
    }
    report::price_systems(systems, options.prices, /*all=*/true);

    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kCostFormat);
        report::write_costs(options.output_file, systems);
    }
    fmt::print("{}\n", format_table(report::cost_table(systems)));
    for (const std::string& note : report::cost_notes(systems)) {
        fmt::print("{}\n", note);
    }
    for (const std::string& warning : report::cost_warnings(systems)) {
        fmt::print("Warning: {}\n", warning);
    }
}

void run_report(const ReportOptions& options) {
    report::Results results = report::read_results(options.files);
    report::price_systems(results.systems, options.prices, /*all=*/false);
    const report::Document document = report::compose(results, options.title);
    if (document.sections.empty()) {
        fail("there is no result to report");
    }

    for (const std::string& path : options.output_files) {
        report::write_report(path, document);
    }
    fmt::print("{}", report::to_markdown(document));
    if (options.output_files.empty()) {
        log_info("For the page with charts, add --output-file report.html");
    }
}

}  // namespace

Command cost_command() {
    const auto options = std::make_shared<CostOptions>();

    Flags flags = {
        paths_flag("results", options->files, "Files of `bench` or `plan`, or folders of them"),
        per_system_flag("--tokens-per-second", options->tokens_per_second, {1e-6, 1e12},
                        "Output tokens of all GPUs together, for each system that has no file"),
        number_flag("--output-len", options->output_len, {1, 1e9},
                    "Tokens in an answer of those systems, for the cost of a request"),
        output_file_flag(options->output_file),
    };
    add_price_flags(flags, options->prices);
    return {
        .name = "cost",
        .summary = "Price a million output tokens, and compare systems",
        .example = "halfbyte cost --tokens-per-second 2626,3192 --gpus 8 --hardware mi355x,b200",
        .flags = std::move(flags),
        .run = [options] { run_cost(*options); },
    };
}

Command report_command() {
    const auto options = std::make_shared<ReportOptions>();

    Flags flags = {
        required(paths_flag("results", options->files,
                            "Files of `bench`, `plan`, `eval`, `cost`, `selftest`, `profile` and "
                            "the GPU kit, or folders of them")),
        paths_flag("--output-file,--output", options->output_files,
                   "A page if it ends in .html, Markdown if in .md, or else JSON. May be repeated"),
        text_flag("--title", "TEXT", options->title, "Of the report"),
    };
    add_price_flags(flags, options->prices);
    return {
        .name = "report",
        .summary = "Turn results into one HTML page, and Markdown",
        .example = "halfbyte report ramp.json verdict.json cost.json --output-file report.html",
        .flags = std::move(flags),
        .run = [options] { run_report(*options); },
    };
}

}  // namespace halfbyte
