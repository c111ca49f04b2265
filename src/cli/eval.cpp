#include "cli/eval.h"

#include "cli/commands.h"

namespace halfbyte {

Flags recorded(Flags flags, eval::Settings& given) {
    for (Flag& flag : flags) {
        const std::string name = flag.name().substr(2);
        flag.set = [&given, name, set = flag.set](const std::string& text) {
            set(text);
            given[name] = text.empty() ? "yes" : text;
        };
    }
    return flags;
}

eval::Settings affecting_results(eval::Settings given) {
    for (const char* name : {"threads", "max-total-tokens", "chunked-prefill-size", "page-size",
                             "disable-radix-cache"}) {
        given.erase(name);
    }
    return given;
}

Command eval_command() {
    return {
        .name = "eval",
        .summary = "Measure accuracy, and compare two models",
        .example = "halfbyte eval kl --baseline bf16 --candidate mxfp4 --text sample.txt",
        .subcommands = {eval_gsm8k_command(), eval_gpqa_command(), eval_recall_command(),
                        eval_kl_command(), eval_compare_command()},
    };
}

}  // namespace halfbyte
