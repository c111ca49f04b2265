#include <algorithm>
#include <map>
#include <utility>

#include "base/strings.h"
#include "engine/replicas.h"
#include "server/anthropic/anthropic.h"
#include "server/fields/answer_format.h"
#include "server/fields/chat.h"
#include "server/fields/sampling.h"

namespace halfbyte::anthropic {
namespace {

/// Claude Code heads its system prompt with a line that changes with every request, and would make
/// each turn miss the prefix cache.
std::string_view without_billing_line(std::string_view text) {
    if (!text.starts_with("x-anthropic-billing-header:")) {
        return text;
    }
    const std::size_t end = text.find('\n');
    return end == std::string_view::npos ? "" : text.substr(end + 1);
}

std::string joined_text(const Field& content, MediaReader& media, bool is_system = false);

std::string block_text(const Field& block, MediaReader& media) {
    const std::string& type = block["type"].string();
    if (type == "text" || type == "tool_reference") {
        refuse_attached_media(block);
        return block[type == "text" ? "text" : "tool_name"].string();
    }
    const Field source = block["source"];
    std::vector<Field> pieces;
    if (type == "search_result") {
        pieces = {block["title"], source, block["content"]};
    } else if (type == "document" && is_among(source["type"].string(), {"text", "content"})) {
        pieces = {block["title"], block["context"], source["data"], source["content"]};
    } else {
        return media.words_for(block);
    }
    std::string text;
    for (const Field& piece : pieces) {
        add_line(text, joined_text(piece, media));
    }
    return text;
}

/// A string, or blocks.
std::string joined_text(const Field& content, MediaReader& media, bool is_system) {
    std::string text;
    for (const Field& piece : content.string_or_items()) {
        const std::string own = piece.is_string() ? piece.string() : block_text(piece, media);
        add_line(text, is_system ? without_billing_line(own) : own);
    }
    return text;
}

/// No template reads `is_error`, so the text must say it.
std::string as_failure(const std::string& text) {
    return ascii_lower_case(text).find("error") == std::string::npos ? "Error: " + text : text;
}

/// The search that would load a deferred tool must be the client's own.
bool can_defer_tools(const Field& body, const ServedModel& model) {
    const auto is_hosted_search = [](const Field& tool) {
        return tool["type"] && tool["type"].string().starts_with("tool_search");
    };
    return model.chat_template != nullptr &&
           model.chat_template->source(true).find("tool_reference") != std::string::npos &&
           std::ranges::none_of(body["tools"].items_or_none(), is_hosted_search);
}

class MessagesReader {
public:
    MessagesReader(const Field& body, const ServedModel& model, const Limits& limits)
        : conversation(start_conversation(body, "messages")),
          media(model),
          defers_tools_(can_defer_tools(body, model)) {
        refuse_unless_empty(body, {"container", "mcp_servers"});
        read_output_config(body);
        for (const Field& tool : body["tools"].items_or_none({limits.tools, "--max-tools"})) {
            read_tool(tool);
        }
        read_tool_choice(body["tool_choice"]);

        read_system(body["system"]);
        for (const Field& message : body["messages"].items({limits.messages, "--max-messages"})) {
            read_message(message);
        }
        if (body["messages"].json().empty()) {
            body["messages"].refuse("must hold at least one message");
        }
        take_prefill();
    }

    Conversation conversation;
    MediaReader media;

private:
    void read_output_config(const Field& body) {
        const Field config = body["output_config"];
        read_effort(config["effort"], conversation);
        // In this API a model thinks only when asked, and clients count on text in the first block.
        conversation.thinking.by_default = false;

        const Field format = config["format"] ? config["format"] : body["output_format"];
        read_answer_format(format, format["schema"], conversation.rules.answer);
    }

    void read_tool(const Field& tool) {
        if (const Field type = tool["type"]; type && type.string() != "custom") {
            conversation.skip_tool(type.string());
            return;
        }
        Json declaration = declare_function(tool["name"].string(), tool["description"],
                                            &tool["input_schema"].object());
        if (defers_tools_ && tool["defer_loading"].boolean_or(false)) {
            declaration["function"]["defer_loading"] = true;
        }
        places_.emplace(tool["name"].string(), conversation.tools.size());
        add_tool(conversation, std::move(declaration), tool["name"], tool["input_schema"],
                 tool["strict"].boolean_or(false));
    }

    void read_tool_choice(const Field& choice) {
        if (!choice) {
            return;
        }
        ToolRules& rules = conversation.rules.tools;
        rules.parallel = !choice["disable_parallel_tool_use"].boolean_or(false);
        const std::string& type = choice["type"].one_of({"auto", "any", "tool", "none"});
        if (type == "tool") {
            rules.choice = ToolRules::Choice::named;
            rules.name = choice["name"].string();
        } else if (type != "auto") {
            rules.choice = type == "any" ? ToolRules::Choice::required : ToolRules::Choice::none;
        }
    }

    void read_system(const Field& content) {
        if (std::string text = joined_text(content, media, true); !text.empty()) {
            conversation.add_message("system", std::move(text));
        }
    }

    void read_message(const Field& message) {
        refuse_attached_media(message);
        const std::string& role = message["role"].one_of({"user", "assistant", "system"});
        const Field content = message["content"];
        if (role == "system") {
            read_system(content);
        } else if (role == "user") {
            read_user_turn(content);
        } else if (content.is_string()) {
            conversation.add_answer(content.string());
        } else {
            for (const Field& block : content.items()) {
                read_assistant_block(block);
            }
        }
    }

    /// Results come first, since they must follow their calls.
    void read_user_turn(const Field& content) {
        if (content.is_string()) {
            conversation.add_message("user", content.string());
            return;
        }
        std::string text;
        bool has_results = false;
        for (const Field& block : content.items()) {
            if (block["type"].string() == "tool_result") {
                conversation.add_tool_result(block["tool_use_id"].string(), result_content(block));
                has_results = true;
            } else {
                add_line(text, block_text(block, media));
            }
        }
        if (!text.empty() || !has_results) {
            conversation.add_message("user", std::move(text));
        }
    }

    /// A tool search finds deferred tools, which GLM-5.2's template then declares in its result. It
    /// writes nothing else of such a result, so if there is more, they join the other tools.
    Json result_content(const Field& result) {
        const Field content = result["content"];
        if (result["is_error"].boolean_or(false)) {
            return as_failure(joined_text(content, media));
        }
        if (!defers_tools_ || !content.is_array()) {
            return joined_text(content, media);
        }
        Json references = Json::array();
        for (const Field& block : content.items()) {
            if (!block.is_string() && block["type"].string() == "tool_reference" &&
                places_.contains(block["tool_name"].string())) {
                references.push_back(
                    {{"type", "tool_reference"}, {"name", block["tool_name"].string()}});
            }
        }
        if (!references.empty() && references.size() == content.json().size() &&
            conversation.rules.tools.choice != ToolRules::Choice::none) {
            return references;
        }
        for (const Json& reference : references) {
            conversation.tools[places_.at(reference["name"])]["function"].erase("defer_loading");
        }
        return joined_text(content, media);
    }

    void read_assistant_block(const Field& block) {
        const std::string& type = block["type"].string();
        if (type == "thinking") {
            conversation.add_reasoning(block["thinking"].string());
        } else if (type == "tool_use") {
            conversation.add_call(block["id"].string(), block["name"].string(),
                                  block["input"].object());
        } else if (type != "redacted_thinking") {  // only Anthropic can read those
            conversation.add_answer(block_text(block, media));
        }
    }

    /// The model continues a last message that is the assistant's text.
    void take_prefill() {
        Json::array_t& messages = conversation.messages;
        if (messages.size() > 1 && messages.back()["role"] == "assistant" &&
            !messages.back().contains("tool_calls")) {
            conversation.prefill = messages.back()["content"];
            messages.pop_back();
        }
    }

    bool defers_tools_;
    std::map<std::string, std::size_t> places_;  // of the tools, by name
};

/// Claude Code knows these wordings, and compacts its history or asks for less.
[[noreturn]] void refuse_lengths(const ContextOverflow::Lengths& lengths) {
    if (std::cmp_less(lengths.prompt, lengths.context)) {
        fail("input length and `max_tokens` exceed context limit: {} + {} > {} (--context-length)",
             lengths.prompt, lengths.output, lengths.context);
    }
    fail("prompt is too long: {} tokens > {} maximum{} (--context-length)", lengths.prompt,
         lengths.context - 1, lengths.is_exact ? "" : ", and the rest was not counted");
}

}  // namespace

Call read_messages(const Field& body, const ServedModel& model, const Limits& limits) {
    GenerationRequest request = read_single_choice_fields(body, model, limits);
    request.max_tokens = body["max_tokens"].integer(0);
    if (const Field stops = body["stop_sequences"]) {
        request.stop_strings = read_stop_strings(stops, limits);
    }

    MessagesReader reader(body, model, limits);
    std::vector<std::string> warnings = reader.media.warnings(reader.conversation.warnings);
    Call call;
    try {
        call = make_call(std::move(reader.conversation), std::move(request), model, body,
                         body["max_tokens"]);
    } catch (const ContextOverflow& overflow) {
        refuse_lengths(overflow.lengths);
    }
    // With a `max_tokens` of 0, the runtime lets a prompt fill the context.
    const std::size_t prompt = call.request.prompts.front().size();
    if (const int context = model.engines.capacity().context_length;
        std::cmp_equal(prompt, context)) {
        refuse_lengths({.context = context, .prompt = prompt});
    }

    // Claude Code drops the thinking of a turn that came from another model than it asked for.
    call.format = make_format(body["model"] ? body["model"].string() : model.name, limits, prompt,
                              std::move(warnings));
    return call;
}

std::string count_tokens(const Field& body, const ServedModel& model, const Limits& limits) {
    MessagesReader reader(body, model, limits);
    const std::size_t count = render_chat(reader.conversation, model).tokens().size();
    return fmt::format(R"({{"input_tokens":{}{}}})", count, reader.media.warnings_member());
}

}  // namespace halfbyte::anthropic
