#include "cli/common/console.h"

#include <chrono>
#include <cstdio>
#include <thread>

#include "base/terminal.h"
#include "cli/common/interrupt.h"
#include "cli/parser/command.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kInterruptPoll{20};

/// A model's text must not drive the terminal. Under mpirun even a file looks like one, but stdin
/// does not.
void print_model_text(std::FILE* out, std::string text) {
    if (takes_escape_codes(out) && takes_escape_codes(stdin)) {
        std::erase_if(
            text, [](unsigned char byte) { return byte < ' ' && byte != '\n' && byte != '\t'; });
    }
    std::fwrite(text.data(), 1, text.size(), out);
}

void print_reasoning(const std::string& text, PrintedAnswer& answer) {
    const bool dims = takes_color(stderr);
    std::fputs(dims ? "\x1B[2m" : "", stderr);
    print_model_text(stderr, text);
    std::fputs(dims ? "\x1B[0m" : "", stderr);
    answer.reasoning += text;
}

void print_delta(const Delta& delta, PrintedAnswer& answer) {
    for (const OutputPart& part : delta.parts) {
        if (part.kind == OutputPart::Kind::reasoning) {
            print_reasoning(part.text, answer);
        }
    }
    const bool reasoning_ends = answer.text.empty() && (!delta.text.empty() || delta.finish);
    if (reasoning_ends && !answer.reasoning.empty()) {
        std::fputs(delta.text.empty() ? "\n" : "\n\n", stderr);
    }

    answer.text += delta.text;
    print_model_text(stdout, delta.finish ? delta.text + "\n" : delta.text);
    flush_results();
}

}  // namespace

Flags console_flags(ConsoleOptions& options, const std::string& default_length) {
    Flags flags = {
        required(model_path_flag(options.model.model_path)),
        revision_flag(options.model.revision),
        chat_template_flag(options.model.chat_template),
    };
    add_group(
        flags, "Sampling",
        {
            number_flag("--max-tokens", options.max_tokens, {}, "Default: " + default_length),
            number_flag("--temperature", options.sampling.temperature, {0, 100},
                        "0 is greedy. Default: the model's"),
            number_flag("--top-p", options.sampling.top_p, {1e-6, 1}, "Default: the model's"),
            number_flag("--top-k", options.sampling.top_k, {0}, "0 is off. Default: the model's"),
            number_flag("--seed", options.sampling.seed, {0}, "Default: random"),
        });
    add_group(flags, "Engine", engine_flags(options.model));
    return flags;
}

void require_chat_template(const ServedModel& model) {
    if (model.chat_template == nullptr) {
        fail("the model has no chat template; give one with --chat-template");
    }
}

PrintedAnswer print_answer(const ServedModel& model, const GenerationRequest& request) {
    const auto start = std::chrono::steady_clock::now();
    const Interrupt interrupt(Interrupt::Signals::keyboard);
    Generation generation(model, request);

    // On a thread of its own, since after a long prompt the first delta may take minutes.
    const std::jthread canceller([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            if (interrupt.wait_for(kInterruptPoll)) {
                generation.cancel();
                return;
            }
        }
    });

    PrintedAnswer answer;
    while (!generation.done()) {
        for (const Delta& delta : generation.wait()) {
            if (delta.finish == Finish::error) {
                fail("{}", delta.error);
            }
            answer.seconds =
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
            if (delta.first) {
                answer.seconds_to_first_token = answer.seconds;
            }
            answer.finish = delta.finish.value_or(answer.finish);
            print_delta(delta, answer);
        }
    }
    answer.usage = generation.usage();
    return answer;
}

}  // namespace halfbyte
