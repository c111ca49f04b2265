#include "cli/flags/api_flags.h"

#include <nlohmann/json.hpp>

#include "base/json_text.h"
#include "base/log.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

/// "auto", "none", and what each dialect has under SGLang's names for it.
template <class Part>
Choices<std::optional<const Part*>> parser_choices(Dialect::Names Dialect::* names,
                                                   const Part* Dialect::* part) {
    Choices<std::optional<const Part*>> choices = {{"auto", std::nullopt}, {"none", nullptr}};
    for (const Dialect* dialect : dialects()) {
        for (const std::string& name : split_list(dialect->*names)) {
            if (!name.empty()) {
                choices.emplace_back(name, dialect->*part);
            }
        }
    }
    return choices;
}

Markup choose_markup(const ApiFlags& options, const Markup& detected) {
    const Markup markup{options.reasoning.value_or(detected.reasoning),
                        options.calls.value_or(detected.calls)};

    if (markup.reasoning != nullptr && markup.calls != nullptr &&
        markup.reasoning->in_channels != markup.calls->in_channels) {
        fail(
            "gpt-oss's format holds both reasoning and calls, so if one of --reasoning-parser and "
            "--tool-call-parser is gpt-oss, the other must be gpt-oss or none");
    }

    log_info(
        "Parsers: reasoning is {}; tool calls are {}",
        markup.reasoning != nullptr ? fmt::format("split at {}", markup.reasoning->close)
                                    : "not parsed",
        markup.calls != nullptr ? fmt::format("read {}", markup.calls->description) : "not parsed");
    if (markup.calls != nullptr && detected.calls != nullptr && markup.calls != detected.calls) {
        log_warning(
            "The chat template writes tool calls in another syntax than --tool-call-parser");
    }
    return markup;
}

Flag template_defaults_flag(std::string& defaults) {
    return {"--default-chat-template-kwargs", "JSON",
            "Template variables for the requests that do not set them", "",
            [&defaults](const std::string& text) {
                const Json variables = parse_object(text, Limits().json_depth);
                if (variables.is_null() || variables.contains("messages") ||
                    variables.contains("tools")) {
                    fail("must be a JSON object without 'messages' and 'tools'");
                }
                defaults = to_text(variables);
            }};
}

}  // namespace

Flags api_flags(ApiFlags& options, ServerOptions& server) {
    const Range<double> dollars{0, 1e6};
    return {
        choice_flag("--tool-call-parser", options.calls,
                    parser_choices(&Dialect::call_parsers, &Dialect::calls),
                    "auto goes by the chat template"),
        choice_flag("--reasoning-parser", options.reasoning,
                    parser_choices(&Dialect::reasoning_parsers, &Dialect::thinking_tags),
                    "auto goes by the chat template"),
        template_defaults_flag(options.template_defaults),
        number_flag("--stream-interval", server.stream_interval, {},
                    "Tokens in a chunk of a stream, after the first"),
        number_flag("--input-price", options.card.input_price, dollars,
                    "For /v1/models: US dollars a million tokens"),
        number_flag("--cached-input-price", options.card.cached_input_price, dollars,
                    "Default: the input price"),
        number_flag("--output-price", options.card.output_price, dollars, "Likewise"),
    };
}

void apply_api_flags(ServedModel& model, const ApiFlags& options, const ModelOptions& loaded,
                     const std::filesystem::path& folder) {
    if (model.chat_template == nullptr) {
        log_warning("The model has no chat template, so chats are refused; see --chat-template");
    } else {
        model.markup = choose_markup(options, model.markup);
    }
    model.raw_calls = options.calls && *options.calls == nullptr;
    model.template_defaults = options.template_defaults;

    model.card = options.card;
    describe_model(model.card, loaded, folder);
}

}  // namespace halfbyte
