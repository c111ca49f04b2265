#include <memory>

#include "cli/eval.h"
#include "toolkit/eval/compare.h"

namespace halfbyte {
namespace {

using namespace eval;

constexpr int kWorse = 3;
constexpr int kUndecided = 4;

struct CompareOptions {
    std::string baseline;
    std::string candidate;
    double margin = 0.02;
    std::string metric;
    std::string output_file;
};

void run_compare(const CompareOptions& options) {
    ScoresByTask baseline = read_task_scores(options.baseline);
    const Comparison comparison = compare(std::move(baseline), read_task_scores(options.candidate),
                                          options.margin, options.metric);
    if (!options.output_file.empty()) {
        check_result_path(options.output_file, kEvalFormat, "compare");
        write_comparison(options.output_file, comparison);
    }
    fmt::print("{}", format_comparison(comparison));

    if (comparison.verdict != Verdict::no_worse) {
        throw ExitStatus(comparison.verdict == Verdict::worse ? kWorse : kUndecided);
    }
}

}  // namespace

Command eval_compare_command() {
    const auto options = std::make_shared<CompareOptions>();
    return {
        .name = "compare",
        .summary =
            "Compare two results question by question. Exits with 0 if the candidate is no "
            "worse, 3 if it is worse, and 4 if the results cannot tell",
        .example = "halfbyte eval compare fp8.json mxfp4.json --margin 0.02",
        .flags =
            {
                required(text_flag(
                    "baseline", "PATH", options->baseline,
                    "A result file, ours or tau2-bench's; a folder; or a list with commas")),
                required(text_flag("candidate", "PATH", options->candidate, "The same")),
                number_flag("--margin", options->margin, {0, 0.5},
                            "The loss that you accept: 0.02 is two points"),
                text_flag(
                    "--metric", "NAME", options->metric,
                    "What to judge by, such as flexible or pass^4. Default: each task's first"),
                output_file_flag(options->output_file),
            },
        .run = [options] { run_compare(*options); },
    };
}

}  // namespace halfbyte
