#include "base/result_file.h"
#include "cli/commands.h"
#include "cli/flags/price_flags.h"
#include "toolkit/report/cost_report.h"
#include "toolkit/report/pricing.h"
#include "toolkit/report/results.h"

namespace halfbyte {
namespace {

struct CostOptions {
    std::vector<std::string> files;
    std::vector<double> tokens_per_second;
    std::optional<double> output_len;
    report::PriceOptions prices;
    std::string output_file;
};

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

}  // namespace halfbyte
