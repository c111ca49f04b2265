#include "cli/commands.h"

int main(int argc, char** argv) {
    using namespace halfbyte;

    const Command program = {
        .name = "halfbyte",
        .summary = "Serves GLM-5.2-class mixture-of-experts checkpoints.",
        .example = "halfbyte serve --model-path HuggingFaceTB/SmolLM2-135M-Instruct",
        .subcommands = {serve_command(), generate_command(), chat_command(), inspect_command(),
                        synth_command(), quantize_command(), eval_command(), profile_command(),
                        tune_command(), selftest_command(), bench_command(), cost_command(),
                        report_command(), plan_command()},
    };
    return run_command_line(program, argc, argv);
}
