#include "toolkit/synth/synth.h"

#include <memory>

#include "base/format_bytes.h"
#include "cli/commands.h"
#include "cli/common/interrupt.h"
#include "toolkit/synth/presets.h"
#include "toolkit/synth/side_files.h"

namespace halfbyte {
namespace {

struct SynthArguments {
    SynthOptions options;
    std::string output;
};

void synth(const SynthArguments& arguments) {
    const Interrupt interrupt(Interrupt::Signals::keyboard_and_termination);
    SynthOptions options = arguments.options;
    options.should_stop = [&] { return interrupt.arrived(); };

    const std::uint64_t bytes = write_synthetic_checkpoint(options, arguments.output);
    fmt::print("Wrote {} of random weights to {}\n", format_bytes(bytes), arguments.output);
}

}  // namespace

Command synth_command() {
    const auto arguments = std::make_shared<SynthArguments>();
    SynthOptions& options = arguments->options;

    std::string presets;
    for (const SynthPreset& preset : synth_presets()) {
        presets += fmt::format("{}, ", preset.name);
    }

    Flags flags = {
        required(text_flag("--output", "FOLDER", arguments->output, "A new or empty folder")),
        text_flag("--like", "NAME|FILE", options.like,
                  "Slice this model instead of GLM-5.2: " + presets + "or a config.json"),
        number_flag("--layers", options.layers, {1, SynthOptions::kMaxLayers},
                    "With --like, all of them. Default: 4"),
        number_flag("--dense-layers", options.dense_layers, {0, SynthOptions::kMaxLayers},
                    "They come first"),
        number_flag("--moe-layers", options.moe_layers, {0, SynthOptions::kMaxLayers},
                    "Layers with experts"),
        number_flag("--experts", options.experts, {1, SynthOptions::kMaxExperts},
                    "Routed experts in each"),
        number_flag("--vocab-size", options.vocab_size,
                    {smallest_vocab_size(), SynthOptions::kMaxVocabSize}, "GLM-5.2 has 154880"),
        choice_flag("--attention-dtype", options.attention_format,
                    {{"mxfp4", WeightFormat::mxfp4}, {"bf16", WeightFormat::bf16}},
                    "Real checkpoints keep attention in bf16"),
        choice_flag("--widths", options.widths,
                    {{"glm-5.2", SynthWidths{}}, {"small", kSmallSynthWidths}},
                    "small is for checks on an emulated chip"),
        switch_flag("--mtp", options.mtp, true, "Add an MTP layer"),
        number_flag("--seed", options.seed, {.least = 0}, "The same seed gives the same bytes"),
    };
    return {
        .name = "synth",
        .summary = "Write a random checkpoint with a real model's widths, for benchmarks",
        .example = "halfbyte synth --output slice",
        .flags = std::move(flags),
        .run = [arguments] { synth(*arguments); },
    };
}

}  // namespace halfbyte
