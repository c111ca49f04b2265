#pragma once

// What `generate` and `chat` share: one stream of text, printed as it comes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/model_flags.h"
#include "load/local_model.h"
#include "server/generation.h"

namespace halfbyte {

struct ConsoleOptions {
    ModelOptions model = {.sizing = {.max_running = 1}};

    // What is left out comes from the model's generation_config.json.
    std::optional<int> max_tokens;
    std::optional<float> temperature;
    std::optional<float> top_p;
    std::optional<int> top_k;
    std::optional<std::uint64_t> seed;
};

Flags console_flags(ConsoleOptions& options, const std::string& default_length);

struct Message {
    std::string role;
    std::string content;
};

/// The tokens that ask the model for the next message.
std::vector<TokenId> chat_prompt(const ServedModel& model, const std::vector<Message>& messages);

struct Answer {
    std::string text;
    Finish finish = Finish::stop;
    Usage usage;
    double seconds_to_first_token = 0;
    double seconds = 0;
};

/// Streams the continuation of `prompt` to stdout. Ctrl-C ends it early.
Answer print_answer(const ServedModel& model, const ConsoleOptions& options,
                    std::vector<TokenId> prompt);

}  // namespace halfbyte
