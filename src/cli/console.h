#pragma once

// What `generate` and `chat` share: one stream of text, printed as it comes.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/model_flags.h"
#include "runtime/generation.h"
#include "runtime/local_model.h"
#include "text/chat_prompt.h"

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
    std::string reasoning;
};

/// Throws Error if the model has none.
const ChatTemplate& required_chat_template(const ServedModel& model);

/// What asks the model for the next message.
ChatPrompt chat_prompt(const ServedModel& model, const std::vector<Message>& messages);

struct PrintedAnswer {
    std::string text;
    std::string reasoning;
    Finish finish = Finish::stop;
    Usage usage;
    double seconds_to_first_token = 0;
    double seconds = 0;
};

/// Streams the continuation of `prompt` to stdout, but its reasoning, if it is to be told apart,
/// to stderr. Ctrl-C ends it early.
PrintedAnswer print_answer(const ServedModel& model, const ConsoleOptions& options,
                           std::vector<TokenId> prompt,
                           ReasoningStart reasoning = ReasoningStart::none);

}  // namespace halfbyte
