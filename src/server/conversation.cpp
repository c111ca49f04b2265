#include "server/conversation.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/json_weight.h"
#include "base/log.h"
#include "base/strings.h"
#include "server/openai/request.h"
#include "server/thinking.h"
#include "text/template_traits.h"

namespace halfbyte {
namespace {

using Choice = ToolRules::Choice;

std::string_view text_member(const Json& object, std::string_view key) {
    const auto member = object.find(key);
    return member != object.end() && member->is_string() ? member->get_ref<const std::string&>()
                                                         : std::string_view();
}

Json& assistant_turn(Conversation& conversation) {
    Json::array_t& messages = conversation.messages;
    if (messages.empty() || text_member(messages.back(), "role") != "assistant") {
        conversation.add_message("assistant", "");
        messages.back().get_ref<Json::object_t&>().reserve(4);  // growing copies the values
    }
    return messages.back();
}

void add_paragraph(Json& member, std::string_view text) {
    if (member.is_null()) {
        member = "";
    }
    add_line(member.get_ref<std::string&>(), text);
}

/// Templates show no ids, so only its place ties a result to its call. Clients that run calls at
/// the same time send the results as they come.
void order_tool_results(Json::array_t& messages) {
    const auto is_result = [](const Json& message) {
        return text_member(message, "role") == "tool";
    };
    for (auto turn = messages.begin(); turn != messages.end(); ++turn) {
        const auto calls = turn->find("tool_calls");
        if (calls == turn->end() || calls->size() < 2 || is_result(*turn)) {
            continue;
        }
        std::unordered_map<std::string_view, std::size_t> places;
        for (const Json& call : *calls) {
            places.emplace(text_member(call, "id"), places.size());
        }
        if (places.size() < calls->size()) {
            continue;
        }

        // Each is looked up once, since a client chooses how long that takes.
        std::multimap<std::size_t, Json> ordered;
        for (auto result = turn + 1; result != messages.end() && is_result(*result); ++result) {
            const auto found = places.find(text_member(*result, "tool_call_id"));
            ordered.emplace(found == places.end() ? places.size() : found->second,
                            std::move(*result));
        }
        for (auto& [place, result] : ordered) {
            *++turn = std::move(result);
        }
    }
}

/// Templates that know only an opening system message get the later ones in it.
void gather_system_messages(Json::array_t& messages) {
    const auto is_system = [](const Json& message) {
        return text_member(message, "role") == "system";
    };
    if (std::none_of(messages.begin() + 1, messages.end(), is_system)) {
        return;
    }
    std::string text;
    for (const Json& message : messages) {
        if (is_system(message)) {
            text += text.empty() ? "" : "\n\n";
            text += text_member(message, "content");
        }
    }
    std::erase_if(messages, is_system);
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", std::move(text)}});
}

void keep_from_dropping(Json& variables, const TemplateTraits& traits, const Field& body,
                        const Field& source) {
    using Part = TemplateTraits::Part;

    const std::set<Part>& dropped = traits.dropped[variables.contains("tools") ? 1 : 0];
    const auto check = [&](Part part, bool present, const Field& field, std::string_view what) {
        if (present && dropped.contains(part)) {
            field.refuse(fmt::format("would not reach the model, whose chat template has no place "
                                     "for {}; see --chat-template",
                                     what),
                         "unsupported_value");
        }
    };
    check(Part::tools, true, body["tools"], "tools");
    check(Part::documents, variables.contains("documents") && !variables["documents"].empty(),
          body["documents"], "documents");
    for (const Json& message : variables["messages"]) {
        const std::string_view role = text_member(message, "role");
        check(Part::system, role == "system" && !text_member(message, "content").empty(), source,
              "a system message");
        check(Part::calls, message.contains("tool_calls"), source, "tool calls");
        check(Part::later_calls, message.contains("tool_calls") && message["tool_calls"].size() > 1,
              source, "several calls in one turn");
        check(Part::message_tools, message.contains("tools") && !message["tools"].empty(), source,
              "the tools of a message");
        check(Part::results, role == "tool", source, "a tool's result");
    }
    if (dropped.contains(Part::late_system)) {
        gather_system_messages(variables["messages"].get_ref<Json::array_t&>());
    }
}

bool constrains_calls(const ToolRules& rules) {
    return !rules.tools.empty() &&
           (rules.choice != Choice::automatic || !rules.parallel || rules.listed_only ||
            std::ranges::any_of(rules.tools, &ToolRule::strict));
}

void settle_tool_rules(ToolRules& rules, const ServedModel& model, const Field& body) {
    if (rules.choice == Choice::required && rules.tools.empty()) {
        body["tool_choice"].refuse("demands a call, but there is no tool");
    }
    if (rules.choice == Choice::named &&
        std::ranges::count(rules.tools, rules.name, &ToolRule::name) == 0) {
        body["tool_choice"].refuse(
            fmt::format("names \"{:.200}\", which is not among the tools", rules.name));
    }
    if (model.markup.calls == CallSyntax::none) {
        if (rules.choice != Choice::none && constrains_calls(rules)) {
            body["tools"].refuse(
                "cannot be required, named, strict or held to one call, because the model's "
                "syntax for calls is not known; see --tool-call-parser",
                "unsupported_value");
        }
        if (rules.choice != Choice::none && !rules.tools.empty() && !model.raw_calls) {
            body["tools"].refuse(
                "cannot be used, because the model's syntax for calls is not known; with "
                "--tool-call-parser none, its calls come back as text",
                "unsupported_value");
        }
        rules.tools.clear();
    }
    rules.syntax = model.markup.calls;
}

ReasoningRules::Start as_rule(ReasoningStart start) {
    switch (start) {
        case ReasoningStart::inside:
            return ReasoningRules::Start::inside;
        case ReasoningStart::optional:
            return ReasoningRules::Start::optional;
        default:
            return ReasoningRules::Start::none;
    }
}

bool has_begun_answer(const Conversation& conversation) {
    return conversation.continues || !conversation.prefill.empty();
}

void check_begun_answer(const OutputRules& rules, const Field& messages) {
    if (rules.answer.form != AnswerRules::Form::free || rules.tools.choice == Choice::required ||
        rules.tools.choice == Choice::named) {
        messages.refuse("cannot end with the assistant's text when a format or a call is demanded");
    }
}

}  // namespace

void Conversation::add_message(std::string_view role, std::string content) {
    messages.push_back({{"role", role}, {"content", std::move(content)}});
}

void Conversation::add_tool_result(const std::string& call_id, Json content) {
    messages.push_back(
        {{"role", "tool"}, {"tool_call_id", call_id}, {"content", std::move(content)}});
}

void Conversation::add_reasoning(std::string_view text) {
    add_paragraph(assistant_turn(*this)["reasoning_content"], text);
}

void Conversation::add_answer(std::string_view text) {
    add_paragraph(assistant_turn(*this)["content"], text);
}

void Conversation::add_call(const std::string& id, const std::string& name, Json arguments) {
    assistant_turn(*this)["tool_calls"].push_back(
        {{"id", id},
         {"type", "function"},
         {"function", {{"name", name}, {"arguments", std::move(arguments)}}}});
}

void Conversation::add_tool(Json declaration, const Field& name, const Field& parameters,
                            bool strict, bool may_replace) {
    if (name.string().empty()) {
        name.refuse("must not be empty");
    }
    if (parameters) {
        parameters.object();
    }
    // Its schema outlives the render, both as a tree and as text.
    name.spend(weigh_json(declaration).copy_bytes());

    const Json& function = declaration.at("function");
    const std::string own_name = function.at("name");
    Json schema = function.value("parameters", Json());

    std::vector<ToolRule>& tool_rules = rules.tools.tools;
    const auto place = static_cast<std::size_t>(
        std::ranges::find(tool_rules, own_name, &ToolRule::name) - tool_rules.begin());
    if (place == tools.size()) {
        tools.emplace_back();
        tool_rules.emplace_back();
    } else if (!may_replace) {
        name.refuse("is the name of an earlier tool too");
    }
    tool_rules[place] = {own_name, schema.is_null() ? "" : to_text(schema), strict};
    schemas[own_name] = std::move(schema);
    tools[place] = std::move(declaration);
}

void Conversation::skip_tool(std::string_view type) {
    skipped_tools = true;
    warnings.push_back(fmt::format("A tool of type {} was skipped: this server runs no tools.",
                                   to_text(type.substr(0, 64))));
}

Conversation start_conversation(const Field& body, const char* source) {
    if (const Field field = body["chat_template"]) {
        openai::refuse_unsupported(field, "in a request");
    }
    const Field kwargs = body["chat_template_kwargs"];
    for (const char* reserved : {"messages", "tools"}) {
        if (kwargs[reserved]) {
            kwargs[reserved].refuse("belongs at the top of the request");
        }
    }

    Conversation conversation{.source = source, .copies = {body.requester(), "reading the chat"}};
    conversation.copies.spend(body.weigh_for_template().copy_bytes());
    if (kwargs) {
        conversation.settings = kwargs.object();
    }
    if (const Field add = body["add_generation_prompt"]) {
        conversation.settings.emplace("add_generation_prompt", add.boolean_or(true));
    }
    if (const Field documents = body["documents"]) {
        conversation.settings.emplace("documents", Json(documents.json()));
    }
    read_thinking(body, conversation);
    conversation.rules.answer = openai::read_answer_rules(body);
    return conversation;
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

void add_line(std::string& text, std::string_view line) {
    text += text.empty() || line.empty() ? "" : "\n";
    text += line;
}

std::string read_role(const Field& role, std::initializer_list<std::string_view> roles) {
    return role.one_of(roles) == "developer" ? "system" : role.string();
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

const std::string& words_for_part(const Field& part, const ServedModel& model) {
    const std::string& type = part["type"].string();
    if (model.chat_template != nullptr) {
        for (const auto& [kind, words] : model.chat_template->traits().words_for_media) {
            if (is_among(type, {kind, kind + "_url", "input_" + kind})) {
                return words;
            }
        }
    }
    openai::refuse_type(part);
}

ChatPrompt render_prompt(Conversation& conversation, const ServedModel& model, const Field& body) {
    const Field source = body[conversation.source];
    if (conversation.messages.empty()) {
        source.refuse("must hold at least one message");
    }
    if (model.chat_template == nullptr) {
        source.refuse(
            "cannot be used, because the model has no chat template: use /v1/completions, or "
            "start the server with --chat-template");
    }

    // The client would take the model's own words for what the tool had found.
    if (conversation.skipped_tools && conversation.tools.empty() &&
        conversation.rules.tools.choice != Choice::none) {
        body["tools"].refuse(
            "has only tools that a hosted service would run, and this server runs none",
            "unsupported_value");
    }
    if (has_begun_answer(conversation)) {
        check_begun_answer(conversation.rules, source);
    }

    order_tool_results(conversation.messages);
    const bool cannot_stop_thinking =
        settle_thinking(conversation, *model.chat_template, Json::parse(model.template_defaults));
    Json variables = std::move(conversation.settings);
    variables.get_ref<Json::object_t&>().reserve(variables.size() +
                                                 3);  // growing copies the values
    variables.emplace("add_generation_prompt", !conversation.continues);
    if (!conversation.tools.empty() && conversation.rules.tools.choice != Choice::none) {
        variables["tools"] = std::move(conversation.tools);
    }
    variables["messages"] = std::move(conversation.messages);

    keep_from_dropping(variables, model.chat_template->traits(), body, source);

    try {
        ChatPrompt prompt(
            *model.chat_template, model.tokenizer, std::move(variables),
            conversation.continues ? ChatPrompt::Ending::open : ChatPrompt::Ending::as_rendered,
            body.requester());
        conversation.copies = {};
        if ((cannot_stop_thinking || !conversation.prefill.empty()) &&
            reasoning_start(prompt.text()) == ReasoningStart::inside) {
            prompt.append(std::string(kThinkClose));
        }
        prompt.append(conversation.prefill);
        return prompt;
    } catch (const CutShort&) {
        throw;
    } catch (const Error& error) {
        source.refuse(fmt::format("was refused by the chat template: {}", error.what()));
    }
}

Call make_call(Conversation conversation, GenerationRequest request, const ServedModel& model,
               const Field& body) {
    OutputRules& rules = conversation.rules;
    const ChatPrompt prompt = render_prompt(conversation, model, body);
    settle_tool_rules(rules.tools, model, body);
    try {
        // The template writes its own special tokens.
        request.prompts.push_back(prompt.tokens(body["add_special_tokens"].boolean_or(false),
                                                openai::most_tokens_counted(model)));
    } catch (const TooManyTokens&) {
        openai::refuse_uncounted(body[conversation.source], model);
    }
    body.spend(request.prompts.back().capacity() * sizeof(TokenId));
    if (!conversation.warnings.empty()) {
        // The warnings themselves quote the request.
        log_warning("A request's tool is skipped; its answer's warnings say which");
    }

    const bool may_reason = model.markup.reasoning && !has_begun_answer(conversation);
    const ReasoningStart start = may_reason ? reasoning_start(prompt.text()) : ReasoningStart::none;
    rules.reasoning.start = as_rule(start);
    rules.end_tokens = model.defaults.stop_tokens;
    if (rules.reasoning.budget && !model.markup.reasoning &&
        detect_markup(*model.chat_template).reasoning) {
        throw ApiError(400, "A thinking budget cannot be enforced under --reasoning-parser none.");
    }

    const bool may_call = !rules.tools.tools.empty() && rules.tools.choice != Choice::none;
    const bool formed = rules.answer.form != AnswerRules::Form::free;
    const bool separate = body["separate_reasoning"].boolean_or(true);
    request.parser = {.reasoning = separate ? start : ReasoningStart::none,
                      .calls = may_call ? model.markup.calls : CallSyntax::none,
                      .schemas = std::make_shared<Json>(std::move(conversation.schemas)),
                      .formed_answer = formed && separate};

    Call call{.request = std::move(request), .stream = body["stream"].boolean_or(false)};
    if (formed || constrains_calls(rules.tools) ||
        (rules.reasoning.budget && start != ReasoningStart::none)) {
        call.rules = std::move(rules);
    }
    return call;
}

}  // namespace halfbyte
