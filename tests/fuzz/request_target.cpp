#include <algorithm>
#include <array>

#include "base/log.h"
#include "fuzz/targets.h"
#include "server/anthropic/anthropic.h"
#include "server/fields/cache_scope.h"
#include "server/fields/request_body.h"
#include "server/openai/openai.h"
#include "server/routes.h"
#include "server/sglang/sglang.h"
#include "support/scripted_model.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"
#include "text/grammar/grammar_compiler.h"

namespace halfbyte::fuzz {
namespace {

constexpr int kMostTokens = 80;  // or `ignore_eos` would fill the context

/// Reasons, answers and calls a tool, whatever it is asked.
struct Agent : ScriptedModel {
    // The queue is long, since a request that met its stop string leaves the engine a little later.
    Agent() : ScriptedModel(std::make_unique<ScriptedExecutor>(), EngineOptions()) {
        set_log_level(LogLevel::error);
        served.chat_template = &*chat_template;
        served.markup = detect_markup(*chat_template);
        executor.say(spell("a</think>é<tool_call>f<arg_key>k</arg_key><arg_value>1</arg_value>"));
    }

    std::optional<ChatTemplate> chat_template =
        ChatTemplate::load(kTinyModel, "models/tiny-glm/chat_template.jinja");
    Limits limits = {.prompts = 3, .choices = 3, .grammar = {.compile_time = kGrammarTime}};
    GrammarCompiler grammar{tiny_tokenizer(), ScriptedExecutor::kCapacity.vocab_size,
                            limits.grammar};
};

void ensure_json(std::string_view text) {
    ensure(Json::accept(text), "an answer is JSON");
}

/// The engine and the protocol's writer see the request too. The script would break its grammar, so
/// that is only compiled.
void answer(const Agent& agent, Call call) {
    if (call.request.rules) {
        agent.grammar.compile(*call.request.rules);
        call.request.rules.reset();
    }
    call.request.max_tokens = std::min(call.request.max_tokens.value_or(kMostTokens), kMostTokens);
    Generation generation(agent.served, call.request);
    std::vector<Delta> choices(call.request.prompts.size() * call.request.choices);
    while (!generation.done()) {
        for (Delta& delta : generation.wait()) {
            ensure(delta.finish != Finish::error, "a request that was accepted can be run");
            choices[delta.index].append(std::move(delta));
        }
    }
    if (!call.stream) {
        ensure_json(call.format->body(choices, generation.usage()).take_all());
        return;
    }
    for (const Delta& choice : choices) {
        call.format->events(choice).take_all();
    }
    call.format->closing_events(generation.usage()).take_all();
}

void read_and_answer(const Agent& agent, std::string_view input) {
    RequestBody body(input, agent.limits);
    const int route = choice_of(body.root().json(), "route",
                                {"chat", "completions", "responses", "messages", "generate",
                                 "count_tokens", "tokenize", "detokenize", "apply-template"});
    constexpr std::array kReaders = {openai::read_chat, openai::read_completion,
                                     openai::read_response, anthropic::read_messages,
                                     sglang::read_generate};
    constexpr std::array kConverters = {anthropic::count_tokens, answer_tokenize, answer_detokenize,
                                        answer_apply_template};
    if (route < std::ssize(kReaders)) {
        Call call = kReaders[route](body.root(), agent.served, agent.limits);
        call.request.cache_scopes =
            read_cache_scopes(body.root(), "", call.request.prompts.size(), agent.limits);
        answer(agent, std::move(call));
    } else {
        ensure_json(kConverters[route - kReaders.size()](body.root(), agent.served, agent.limits));
    }
}

}  // namespace

/// A request's body, whose member "route" says who reads it.
void run_request(std::string_view input) {
    static const Agent agent;
    try {
        read_and_answer(agent, input);
    } catch (const Error&) {
        ensure_json(openai::error_response(current_api_error()).body);
        ensure_json(anthropic::error_response(current_api_error()).body);
        throw;
    }
}

/// The chats that the templates are tested with.
Inputs request_seeds() {
    Inputs seeds;
    const Json fixture = read_json_file("tests/fixtures/templates/conversations.json");
    for (const Json& chat : fixture["chats"]) {
        seeds.push_back(bytes_of({{"messages", chat["messages"]}, {"max_tokens", 2}}));
    }
    return seeds;
}

}  // namespace halfbyte::fuzz
