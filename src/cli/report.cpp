#include "base/log.h"
#include "cli/commands.h"
#include "cli/flags/price_flags.h"
#include "toolkit/report/compose.h"
#include "toolkit/report/formats.h"

namespace halfbyte {
namespace {

struct ReportOptions {
    std::vector<std::string> files;
    report::PriceOptions prices;
    std::string title = "Speed, cost and accuracy";
    std::vector<std::string> output_files;
};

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
