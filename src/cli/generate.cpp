#include <algorithm>
#include <cstdio>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/common/console.h"
#include "cli/common/follower.h"
#include "runtime/chat/chat.h"

namespace halfbyte {
namespace {

constexpr int kDefaultLength = 256;

struct GenerateOptions {
    ConsoleOptions console;
    std::string prompt;
    bool as_chat = false;
};

void print_speed(const PrintedAnswer& answer) {
    const Usage& usage = answer.usage;
    fmt::print(stderr, "{} prompt token(s) in {:.2f} s, {} generated", usage.prompt_tokens,
               answer.seconds_to_first_token, usage.completion_tokens);
    if (usage.completion_tokens > 1) {
        const double seconds = answer.seconds - answer.seconds_to_first_token;
        fmt::print(stderr, " at {:.1f} a second", (usage.completion_tokens - 1) / seconds);
    }
    fmt::print(stderr, "{}\n", answer.finish == Finish::length ? ", cut at the length limit" : "");
}

GenerationRequest request_for(const GenerateOptions& options, const ServedModel& model) {
    GenerationRequest request = make_request(model, options.console.sampling);
    request.max_tokens = options.console.max_tokens;
    if (options.as_chat) {
        require_chat_template(model);
        Conversation conversation{.messages_field = "--prompt", .separate_reasoning = false};
        conversation.add_message("user", options.prompt);
        add_chat(request, model, std::move(conversation), "--max-tokens");
    } else {
        add_prompt(request, model, options.prompt, "--prompt", "--max-tokens");
    }

    const int prompt_tokens = static_cast<int>(request.prompts.front().size());
    const int room = model.engines.capacity().context_length - prompt_tokens;
    request.max_tokens = request.max_tokens.value_or(std::min(room, kDefaultLength));
    return request;
}

void generate(const GenerateOptions& options) {
    if (follow_if_launched(options.console.model)) {
        return;
    }
    LocalModel local(options.console.model);
    const ServedModel model = local.served();
    set_log_level(LogLevel::warning);

    const PrintedAnswer answer = print_answer(model, request_for(options, model));
    if (answer.finish == Finish::cancelled) {
        fail("interrupted");
    }
    print_speed(answer);
}

}  // namespace

Command generate_command() {
    const auto options = std::make_shared<GenerateOptions>();

    Flags flags = console_flags(options->console, std::to_string(kDefaultLength));
    flags.push_back(
        required(text_flag("--prompt", "TEXT", options->prompt, "The text to continue")));
    flags.push_back(switch_flag("--chat", options->as_chat, true,
                                "Send the prompt as a user's message, through the chat template"));
    return {
        .name = "generate",
        .summary = "Continue one prompt",
        .example =
            "halfbyte generate --model-path HuggingFaceTB/SmolLM2-135M-Instruct "
            "--prompt 'The capital of France is' --max-tokens 20 --temperature 0",
        .flags = std::move(flags),
        .run = [options] { generate(*options); },
    };
}

}  // namespace halfbyte
