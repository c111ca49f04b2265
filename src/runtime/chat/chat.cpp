#include "runtime/chat/chat.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "text/dialects/dialect.h"
#include "text/output/channels.h"

namespace halfbyte {
namespace {

using ToolChoice = ToolRules::Choice;

bool has_begun_answer(const Conversation& conversation) {
    return conversation.continues || !conversation.prefill.empty();
}

/// In channels, the model can still call a tool after this.
std::string empty_analysis() {
    return fmt::format("{}{}{}", channels::kAnalysis.open, channels::kEnd, channels::kNextHeader);
}

/// Only the rendered prompt can tell: a template is free to ignore what the request asked for.
ReasoningStart reasoning_start(const ChatPrompt& prompt, const ThinkingTags& tags) {
    const std::string whole = prompt.text();
    const std::string_view text = trimmed(whole);
    if (tags.in_channels) {
        return text.ends_with(empty_analysis()) ? ReasoningStart::none : ReasoningStart::optional;
    }
    if (text.ends_with(tags.open)) {
        return ReasoningStart::inside;
    }
    return text.ends_with(tags.close) ? ReasoningStart::none : ReasoningStart::optional;
}

/// The template decides these tags, whichever parser reads the output.
void close_reasoning(ChatPrompt& prompt, const ChatTemplate& chat_template,
                     const Conversation& conversation) {
    const ThinkingTags* own = detect_markup(chat_template).reasoning;
    const ThinkingTags& tags = own != nullptr ? *own : kThinkTags;
    if (reasoning_start(prompt, tags) == ReasoningStart::inside) {
        prompt.append(std::string(tags.close));
    } else if (tags.in_channels && !conversation.continues &&
               prompt.text().ends_with(channels::kNextHeader)) {
        prompt.append_markup(conversation.prefill.empty()
                                 ? empty_analysis()
                                 : fmt::format("{}{}", channels::kFinal, channels::kMessage));
    }
}

void check_messages(const Conversation& conversation, const ServedModel& model) {
    const char* field = conversation.messages_field;
    if (conversation.messages.empty()) {
        throw InvalidRequest(field, "must hold at least one message");
    }
    if (model.chat_template == nullptr) {
        throw InvalidRequest(field,
                             "cannot be used, because the model has no chat template: use "
                             "/v1/completions, or start the server with --chat-template");
    }

    // The client would take the model's own words for what the tool had found.
    const OutputRules& rules = conversation.rules;
    if (!conversation.warnings.empty() && conversation.tools.empty() &&
        rules.tools.choice != ToolChoice::none) {
        throw InvalidRequest(
            "tools", "has only tools that a hosted service would run, and this server runs none",
            kUnsupportedValue);
    }

    const bool demands = rules.answer.form != AnswerRules::Form::free ||
                         rules.tools.choice == ToolChoice::required ||
                         rules.tools.choice == ToolChoice::named;
    if (demands && has_begun_answer(conversation)) {
        throw InvalidRequest(
            field, "cannot end with the assistant's text when a format or a call is demanded");
    }
}

Json take_variables(Conversation& conversation) {
    Json variables = std::move(conversation.variables);
    // Growing would copy the values.
    variables.get_ref<Json::object_t&>().reserve(variables.size() + 4);
    variables.emplace("add_generation_prompt", !conversation.continues);
    if (!conversation.tools.empty() && conversation.rules.tools.choice != ToolChoice::none) {
        variables["tools"] = std::move(conversation.tools);
    }
    variables["messages"] = std::move(conversation.messages);
    return variables;
}

void settle_tool_rules(ToolRules& rules, const ServedModel& model) {
    if (rules.choice == ToolChoice::required && rules.tools.empty()) {
        throw InvalidRequest("tool_choice", "demands a call, but there is no tool");
    }
    if (rules.choice == ToolChoice::named &&
        std::ranges::count(rules.tools, rules.name, &ToolRule::name) == 0) {
        throw InvalidRequest(
            "tool_choice",
            fmt::format("names \"{:.200}\", which is not among the tools", rules.name));
    }
    rules.syntax = model.markup.calls;
    if (rules.syntax != nullptr) {
        return;
    }

    if (rules.choice != ToolChoice::none && rules.bind()) {
        throw InvalidRequest("tools",
                             "cannot be required, named, strict or held to one call, because the "
                             "model's syntax for calls is not known; see --tool-call-parser",
                             kUnsupportedValue);
    }
    if (rules.choice != ToolChoice::none && !rules.tools.empty() && !model.raw_calls) {
        throw InvalidRequest("tools",
                             "cannot be used, because the model's syntax for calls is not known; "
                             "with --tool-call-parser none, its calls come back as text",
                             kUnsupportedValue);
    }
    rules.tools.clear();
}

void settle_reasoning_rules(Conversation& conversation, const ChatPrompt& prompt,
                            const ServedModel& model) {
    ReasoningRules& rules = conversation.rules.reasoning;
    const ThinkingTags* tags = model.markup.reasoning;
    if (model.markup.has_channels()) {
        rules.tags = channels::kAnalysis;
        rules.answer_has_begun = has_begun_answer(conversation);
    }
    if (tags != nullptr && !has_begun_answer(conversation)) {
        rules.start = reasoning_start(prompt, *tags);
        rules.tags = *tags;
    }
    if (tags == nullptr && rules.budget &&
        detect_markup(*model.chat_template).reasoning != nullptr) {
        fail("A thinking budget cannot be enforced under --reasoning-parser none.");
    }
}

ParserRules take_parser_rules(Conversation& conversation, const Markup& markup) {
    const OutputRules& rules = conversation.rules;
    const bool separate = conversation.separate_reasoning;
    const bool may_call = !rules.tools.tools.empty() && rules.tools.choice != ToolChoice::none;

    // In channels, any message may be reasoning.
    const bool anywhere = markup.reasoning != nullptr && markup.reasoning->in_channels;
    const ReasoningStart start = anywhere ? ReasoningStart::optional : rules.reasoning.start;
    return {.reasoning = separate ? start : ReasoningStart::none,
            .calls = may_call ? rules.tools.syntax : nullptr,
            .schemas = std::make_shared<Json>(std::move(conversation.schemas)),
            .formed_answer = separate && rules.answer.form != AnswerRules::Form::free,
            .thinking_tags = rules.reasoning.tags,
            .answer_has_begun = rules.reasoning.answer_has_begun};
}

}  // namespace

ChatPrompt render_chat(Conversation& conversation, const ServedModel& model) {
    check_messages(conversation, model);
    const ChatTemplate& chat_template = *model.chat_template;

    const bool cannot_stop_thinking =
        settle_thinking(conversation, chat_template.traits(), Json::parse(model.template_defaults));
    Json variables = take_variables(conversation);
    fit_history(variables, chat_template.traits(), conversation.messages_field);

    try {
        ChatPrompt prompt(
            chat_template, model.tokenizer, std::move(variables),
            conversation.continues ? ChatPrompt::Ending::open : ChatPrompt::Ending::as_rendered,
            conversation.copies.requester());
        conversation.copies = {};

        if (cannot_stop_thinking || !conversation.prefill.empty()) {
            close_reasoning(prompt, chat_template, conversation);
        }
        prompt.append(conversation.prefill);
        return prompt;
    } catch (const CutShort&) {
        throw;
    } catch (const Error& error) {
        throw InvalidRequest(conversation.messages_field,
                             fmt::format("was refused by the chat template: {}", error.what()));
    }
}

void add_chat(GenerationRequest& request, const ServedModel& model, Conversation conversation,
              std::string_view max_tokens_field) {
    const ChatPrompt prompt = render_chat(conversation, model);

    OutputRules& rules = conversation.rules;
    settle_tool_rules(rules.tools, model);
    settle_reasoning_rules(conversation, prompt, model);
    rules.end_tokens = model.defaults.stop_tokens;

    request.prompts.push_back(
        tokenize_within_reason(model, conversation.messages_field, [&](std::size_t at_most) {
            return prompt.tokens(conversation.add_special_tokens, at_most);
        }));
    check_lengths(request, model, conversation.messages_field, max_tokens_field);

    request.parser = take_parser_rules(conversation, model.markup);
    if (rules.constrain_anything()) {
        request.rules = std::move(rules);
    }
}

}  // namespace halfbyte
