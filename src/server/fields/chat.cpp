#include "server/fields/chat.h"

#include <utility>

#include "base/json_weight.h"
#include "base/log.h"
#include "base/strings.h"
#include "server/fields/answer_format.h"

namespace halfbyte {
namespace {

/// Under OpenAI's, Anthropic's, Z.ai's, SGLang's, vLLM's and OpenRouter's names.
void read_thinking(const Field& body, Conversation& conversation) {
    const Field thinking = body["thinking"];
    const Field reasoning = body["reasoning"];
    for (const Field& enabled : {reasoning["enabled"], body["enable_thinking"]}) {
        if (enabled) {
            conversation.thinking.enabled = enabled.boolean_or(true);
        }
    }
    const Field clear = thinking["clear_thinking"];
    if (thinking["type"] || (thinking && !clear)) {
        // The last is how Anthropic's newer models are told not to think before they answer.
        const std::string& type =
            thinking["type"].one_of({"enabled", "adaptive", "disabled", "between_tools"});
        conversation.thinking.enabled = is_among(type, {"enabled", "adaptive"});
    }
    if (clear) {
        conversation.thinking.clears_history = clear.boolean_or(true);
    }
    read_effort(body["reasoning_effort"], conversation);
    read_effort(reasoning["effort"], conversation);

    for (const Field& budget :
         {body["custom_params"]["thinking_budget"], reasoning["max_tokens"],
          thinking["budget_tokens"], body["thinking_token_budget"], body["thinking_budget"]}) {
        if (budget) {
            const int tokens = budget.integer(-1);
            conversation.rules.reasoning.budget = tokens < 0 ? std::nullopt : std::optional(tokens);
        }
    }
}

}  // namespace

Conversation start_conversation(const Field& body, const char* messages_field) {
    refuse_attached_media(body);
    if (const Field field = body["chat_template"]) {
        refuse_unsupported(field, "in a request");
    }
    const Field kwargs = body["chat_template_kwargs"];
    for (const char* reserved : {"messages", "tools"}) {
        if (kwargs[reserved]) {
            kwargs[reserved].refuse("belongs at the top of the request");
        }
    }

    Conversation conversation{.messages_field = messages_field,
                              .copies = {body.requester(), "reading the chat"}};
    conversation.copies.spend(body.weigh_for_template().copy_bytes());
    if (kwargs) {
        conversation.variables = kwargs.object();
    }
    if (const Field add = body["add_generation_prompt"]) {
        conversation.variables.emplace("add_generation_prompt", add.boolean_or(true));
    }
    if (const Field documents = body["documents"]) {
        conversation.variables.emplace("documents", Json(documents.json()));
    }
    read_thinking(body, conversation);
    conversation.rules.answer = read_answer_rules(body);
    return conversation;
}

void read_effort(const Field& effort, Conversation& conversation) {
    if (effort && !effort.string().empty() && conversation.thinking.effort.empty()) {
        conversation.thinking.effort =
            effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
    }
}

Json declare_function(const std::string& name, const Field& description, const Json* parameters) {
    Json function = {{"name", name}};
    if (description) {
        function["description"] = description.string();
    }
    if (parameters != nullptr) {
        function["parameters"] = *parameters;
    }
    return {{"type", "function"}, {"function", std::move(function)}};
}

void add_tool(Conversation& conversation, Json declaration, const Field& name,
              const Field& parameters, bool strict, bool may_replace) {
    if (name.string().empty()) {
        name.refuse("must not be empty");
    }
    if (parameters) {
        parameters.object();
    }
    // Its schema outlives the render, both as a tree and as text.
    name.spend(weigh_json(declaration).copy_bytes());

    if (!conversation.add_tool(std::move(declaration), strict) && !may_replace) {
        name.refuse("is the name of an earlier tool too");
    }
}

Json read_arguments(const Field& arguments, const Limits& limits) {
    if (!arguments || (arguments.is_string() && arguments.string().empty())) {
        return Json::object();
    }
    if (!arguments.is_string()) {
        return arguments.object();
    }
    // Agents send back the calls that were cut or malformed too. A refusal would end their work.
    Json parsed = arguments.parse_string(limits.json_depth);
    return parsed.is_null() ? Json{{"arguments", arguments.string()}} : std::move(parsed);
}

Call make_call(Conversation conversation, GenerationRequest request, const ServedModel& model,
               const Field& body, const Field& max_tokens) {
    conversation.add_special_tokens = body["add_special_tokens"].boolean_or(false);
    conversation.separate_reasoning = body["separate_reasoning"].boolean_or(true);
    const bool warns = !conversation.warnings.empty();
    add_chat(request, model, std::move(conversation), max_tokens.name());
    body.spend(request.prompts.back().capacity() * sizeof(TokenId));
    if (warns) {
        // The warnings themselves quote the request.
        log_warning("A request's tool is skipped; its answer's warnings say which");
    }
    return {std::move(request), body["stream"].boolean_or(false)};
}

}  // namespace halfbyte
