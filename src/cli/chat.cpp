#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "base/log.h"
#include "base/suggest.h"
#include "base/text_encoding.h"
#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/follower.h"
#include "runtime/chat/chat.h"

namespace halfbyte {
namespace {

struct ChatOptions {
    ConsoleOptions console;
    std::string system;
};

bool is_interactive() {
    return isatty(STDIN_FILENO) != 0;
}

/// The next line that is not blank, or nothing at the end of the input.
std::optional<std::string> read_line() {
    std::string line;
    do {
        if (is_interactive()) {
            fmt::print(stderr, "\n> ");
        }
        if (!std::getline(std::cin, line)) {
            std::fputs(is_interactive() ? "\n" : "", stderr);
            return std::nullopt;
        }
        drop_byte_order_mark(line);
        line.erase(line.find_last_not_of(" \t\r") + 1);
    } while (line.empty());
    return line;
}

bool looks_like_command(const std::string& line) {
    return line.starts_with('/') && line.find_first_of(" /.", 1) == std::string::npos;
}

/// Leaves `messages` as they were if the turn fails.
void take_turn(const ServedModel& model, const ConsoleOptions& options, const std::string& line,
               Json::array_t& messages) {
    Conversation conversation{.messages = messages};
    conversation.add_message("user", line);

    GenerationRequest request = make_request(model, options.sampling);
    request.max_tokens = options.max_tokens;
    add_chat(request, model, std::move(conversation), "--max-tokens");

    const PrintedAnswer answer = print_answer(model, request);
    if (answer.finish == Finish::length) {
        fmt::print(stderr, "(cut at the length limit)\n");
    } else if (answer.finish == Finish::cancelled && !is_interactive()) {
        fail("interrupted");
    }

    Conversation next{.messages = std::move(messages)};
    next.add_message("user", line);
    next.add_message("assistant", answer.text, answer.reasoning);
    messages = std::move(next.messages);
}

void chat(const ChatOptions& options) {
    if (follow_if_launched(options.console.model)) {
        return;
    }
    LocalModel local(options.console.model);
    const ServedModel model = local.served();
    require_chat_template(model);
    set_log_level(LogLevel::warning);
    if (is_interactive()) {
        fmt::print(stderr,
                   "\n/clear starts again, /exit or Ctrl-D leaves, Ctrl-C stops an answer.\n");
    }

    Conversation opening;
    if (!options.system.empty()) {
        opening.add_message("system", options.system);
    }
    Json::array_t messages = opening.messages;
    for (auto line = read_line(); line && *line != "/exit"; line = read_line()) {
        if (*line == "/clear") {
            messages = opening.messages;
            continue;
        }
        if (is_interactive() && looks_like_command(*line)) {
            fmt::print(stderr, "The commands are /clear and /exit{}\n",
                       did_you_mean(*line, {"/clear", "/exit"}));
            continue;
        }
        try {
            take_turn(model, options.console, *line, messages);
        } catch (const Error& error) {
            // A person can shorten the message or /clear. A script must not go on without its turn.
            if (!is_interactive()) {
                throw;
            }
            fmt::print(stderr, "error: {}\n", error.what());
        }
    }
}

}  // namespace

Command chat_command() {
    const auto options = std::make_shared<ChatOptions>();

    Flags flags = console_flags(options->console, "what is left of the context");
    flags.push_back(text_flag("--system", "TEXT", options->system, "The system message"));
    return {
        .name = "chat",
        .summary = "Talk to a model in the terminal",
        .example = "halfbyte chat --model-path HuggingFaceTB/SmolLM2-135M-Instruct",
        .flags = std::move(flags),
        .run = [options] { chat(*options); },
    };
}

}  // namespace halfbyte
