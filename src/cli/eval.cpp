#include "cli/eval.h"

#include "cli/commands.h"

namespace halfbyte {

Flag output_file_flag(std::string& path) {
    return text_flag("--output-file", "FILE", path, "Where to write the result, as JSON");
}

Flags recorded(Flags flags, Settings& given) {
    for (Flag& flag : flags) {
        const std::string name = flag.names.substr(0, flag.names.find(',')).substr(2);
        flag.set = [&given, name, set = flag.set](const std::string& text) {
            set(text);
            given[name] = text.empty() ? "yes" : text;
        };
    }
    return flags;
}

Settings affecting_results(Settings given) {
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
        .subcommands = {eval_kl_command()},
    };
}

}  // namespace halfbyte
