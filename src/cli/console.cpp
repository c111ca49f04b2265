#include "cli/console.h"

#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdio>

#include "cli/interrupt.h"

namespace halfbyte {
namespace {

GenerationRequest make_request(const ServedModel& model, const ConsoleOptions& options,
                               std::vector<TokenId> prompt) {
    GenerationRequest request = default_request(model);
    request.prompts.push_back(std::move(prompt));
    request.max_tokens = options.max_tokens;

    Sampling& sampling = request.sampling;
    sampling.temperature = options.temperature.value_or(sampling.temperature);
    sampling.top_p = options.top_p.value_or(sampling.top_p);
    sampling.top_k = options.top_k.value_or(sampling.top_k);
    sampling.seed = options.seed.value_or(sampling.seed);
    return request;
}

void print_now(const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    if (std::fflush(stdout) != 0) {
        fail("cannot write to standard output");
    }
}

}  // namespace

Flags console_flags(ConsoleOptions& options, const std::string& default_length) {
    Flags flags = {
        required(model_path_flag(options.model.model_path)),
        chat_template_flag(options.model.chat_template),
    };
    add_group(flags, "Sampling",
              {
                  number_flag("--max-tokens", options.max_tokens, {}, "Default: " + default_length),
                  number_flag("--temperature", options.temperature, {0, 100},
                              "0 is greedy. Default: the model's"),
                  number_flag("--top-p", options.top_p, {1e-6F, 1}, "Default: the model's"),
                  number_flag("--top-k", options.top_k, {0}, "0 is off. Default: the model's"),
                  number_flag("--seed", options.seed, {0}, "Default: random"),
              });
    add_group(flags, "Engine", engine_flags(options.model));
    return flags;
}

std::vector<TokenId> chat_prompt(const ServedModel& model, const std::vector<Message>& messages) {
    if (model.chat_template == nullptr) {
        fail("the model has no chat template; give one with --chat-template");
    }
    Json variables = {{"messages", Json::array()}, {"add_generation_prompt", true}};
    for (const Message& message : messages) {
        variables["messages"].push_back({{"role", message.role}, {"content", message.content}});
    }
    return model.tokenizer.encode(model.chat_template->render(variables), false);
}

Answer print_answer(const ServedModel& model, const ConsoleOptions& options,
                    std::vector<TokenId> prompt) {
    const auto start = std::chrono::steady_clock::now();
    const Interrupt interrupt(Interrupt::Signals::keyboard);
    Generation generation(model, make_request(model, options, std::move(prompt)));

    Answer answer;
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
            answer.text += delta.text;
            answer.finish = delta.finish.value_or(answer.finish);
            print_now(delta.text);
        }
        if (interrupt.arrived()) {
            generation.cancel();
        }
    }
    print_now("\n");
    answer.usage = generation.usage();
    return answer;
}

}  // namespace halfbyte
