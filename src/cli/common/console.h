#pragma once

// What `generate` and `chat` share: one stream of text, printed as it comes.

#include <optional>
#include <string>

#include "cli/flags/model_flags.h"
#include "runtime/generation.h"
#include "runtime/local_model.h"

namespace halfbyte {

struct ConsoleOptions {
    ModelOptions model = {.sizing = {.max_running = 1}};
    std::optional<int> max_tokens;
    SamplingParams sampling;
};

Flags console_flags(ConsoleOptions& options, const std::string& default_length);

/// Throws Error if the model has none.
void require_chat_template(const ServedModel& model);

struct PrintedAnswer {
    std::string text;
    std::string reasoning;
    Finish finish = Finish::stop;
    Usage usage;
    double seconds_to_first_token = 0;
    double seconds = 0;
};

/// Streams the answer to stdout, and any reasoning that is set apart to stderr. Ctrl-C ends it.
PrintedAnswer print_answer(const ServedModel& model, const GenerationRequest& request);

}  // namespace halfbyte
