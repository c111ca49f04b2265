#include <ctime>

#include "base/json_weight.h"
#include "base/strings.h"
#include "server/fields/answer_format.h"
#include "server/fields/prompts.h"
#include "server/fields/sampling.h"
#include "server/openai/openai.h"

namespace halfbyte::openai {
namespace {

/// It is copied into the name of each of its tools.
constexpr int kMaxNamespaceBytes = 256;

std::string name_in(const std::string& space, const std::string& name) {
    return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

class ResponsesReader {
public:
    ResponsesReader(const Field& body, const ServedModel& model, const Limits& limits)
        : conversation(start_conversation(body, "input")), media(model), limits_(limits) {
        const Field format = body["text"]["format"];
        read_answer_format(format, format["schema"], conversation.rules.answer);
        for (const Field& tool : body["tools"].items_or_none({limits.tools, "--max-tools"})) {
            read_tool(tool, "");
        }
        reads_input_ = true;

        if (const Field instructions = body["instructions"]) {
            conversation.add_message("system", instructions.string());
        }
        if (const Field input = body["input"]; input.is_string()) {
            conversation.add_message("user", input.string());
        } else {
            for (const Field& item : input.items({limits.messages, "--max-messages"})) {
                read_item(item);
            }
        }
        read_tool_choice(body, conversation);
    }

    Conversation conversation;
    MediaReader media;
    ClientTools tools;

private:
    /// A string, or parts.
    std::string item_text(const Field& content) {
        if (content.is_string()) {
            return content.string();
        }
        std::string text;
        for (const Field& part : content.items_or_none()) {
            const std::string& type = part["type"].string();
            if (type.ends_with("text") || type == "refusal") {
                refuse_attached_media(part);
                add_line(text, part[type == "refusal" ? "refusal" : "text"].string());
            } else {
                add_line(text, media.words_for(part));
            }
        }
        return text;
    }

    void read_tool(const Field& tool, const std::string& space) {
        const std::string& type = tool["type"].string();
        if (type == "namespace") {
            read_namespace(tool);
            return;
        }
        const bool search =
            type == kToolSearch && tool["execution"] && tool["execution"].string() == "client";
        if (type != "function" && type != "custom" && !search) {
            conversation.skip_tool(type);
            return;
        }

        const Field own_name = search ? tool["type"] : tool["name"];
        const std::string name = name_in(space, own_name.string());
        if (std::ssize(declared_) == std::int64_t{limits_.tools} + limits_.messages ||
            (std::ssize(tools) == limits_.tools && !tools.contains(name))) {
            tool.refuse(fmt::format("is over the limit of {} tools (--max-tools)", limits_.tools));
        }

        const bool custom = type == "custom";
        const Field parameters = tool["parameters"];
        const Json own = custom ? custom_parameters(tool["format"]) : Json();
        const Json* schema = parameters ? &parameters.object() : nullptr;
        add_tool(conversation, declare_function(name, tool["description"], custom ? &own : schema),
                 own_name, parameters, tool["strict"].boolean_or(false), reads_input_);
        tools[name] = {own_name.string(), space, custom, search};
        declared_.push_back(name);
        if (custom) {
            bind_input(name, tool["format"]);
        }
    }

    void read_namespace(const Field& space) {
        const Field name = space["name"];
        name.limit_bytes({kMaxNamespaceBytes});
        for (const Field& tool : space["tools"].items({limits_.tools, "--max-tools"})) {
            read_tool(tool, name.string());
        }
    }

    void bind_input(const std::string& name, const Field& format) {
        const Field type = format["type"];
        if (!format["definition"] && (!type || type.one_of({"text", "grammar"}) == "text")) {
            return;
        }
        const bool lark = format["syntax"].one_of({"lark", "regex"}) == "lark";
        ToolRule& rule = *std::ranges::find(conversation.rules.tools.tools, name, &ToolRule::name);
        rule.strict = true;
        rule.input = {lark ? InputGrammar::Syntax::lark : InputGrammar::Syntax::regex,
                      format["definition"].string()};
    }

    static Json custom_parameters(const Field& format) {
        std::string description = "The tool's input, as plain text.";
        if (const Field definition = format["definition"]) {
            description += fmt::format(" It must follow this {} grammar:\n{}",
                                       format["syntax"].string(), definition.string());
        }
        return {{"type", "object"},
                {"properties", {{"input", {{"type", "string"}, {"description", description}}}}},
                {"required", Json::array({"input"})}};
    }

    void read_item(const Field& item) {
        refuse_attached_media(item);
        const std::string type = item["type"] ? item["type"].string() : "message";
        if (type == "message") {
            read_message_item(item);
        } else if (type == "reasoning") {
            const std::string text = item_text(item["content"]);
            conversation.add_reasoning(text.empty() ? item_text(item["summary"]) : text);
        } else if (type == "function_call") {
            conversation.add_call(item["call_id"].string(), flat_name(item),
                                  read_arguments(item["arguments"], limits_));
        } else if (type == "custom_tool_call") {
            conversation.add_call(item["call_id"].string(), flat_name(item),
                                  {{"input", item["input"].string()}});
        } else if (is_among(type, {"function_call_output", "custom_tool_call_output"})) {
            conversation.add_tool_result(item["call_id"].string(), item_text(item["output"]));
        } else if (type == "additional_tools") {
            read_tools_of(item);
        } else if (type == "tool_search_call") {
            conversation.add_call(search_id(item), kToolSearch,
                                  read_arguments(item["arguments"], limits_));
        } else if (type == "tool_search_output") {
            conversation.add_tool_result(search_id(item), read_tools_of(item));
        } else if (type != "web_search_call") {  // which holds no result
            refuse_type(item);
        }
    }

    static std::string search_id(const Field& item) {
        return item["call_id"] ? item["call_id"].string() : "";
    }

    /// They join the request's tools. Returns their names.
    std::string read_tools_of(const Field& item) {
        const std::ptrdiff_t before = std::ssize(declared_);
        for (const Field& tool : item["tools"].items({limits_.tools, "--max-tools"})) {
            read_tool(tool, "");
        }
        return to_text({{"tools", std::vector(declared_.begin() + before, declared_.end())}});
    }

    void read_message_item(const Field& item) {
        const std::string& role = item["role"].one_of({"system", "developer", "user", "assistant"});
        if (role == "assistant") {
            conversation.add_answer(item_text(item["content"]));
        } else {
            conversation.add_message(role, item_text(item["content"]));
        }
    }

    const Limits& limits_;
    bool reads_input_ = false;  // where a tool may come again, as when two searches find it
    std::vector<std::string> declared_;
};

void refuse_stored_state(const Field& body) {
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
        if (const Field field = body[name]) {
            field.refuse("is not supported, since nothing is stored: send the whole history",
                         kUnsupportedValue);
        }
    }
    refuse_unless_empty(body, {"background"});
    for (const Field& included : body["include"].items_or_none()) {
        if (included.string() == "message.output_text.logprobs") {
            refuse_unsupported(included);
        }
    }
}

Json echo_request(const Field& body, const ServedModel& model,
                  const std::vector<std::string>& warnings) {
    Json echo = {{"id", random_id("resp_")},
                 {"object", "response"},
                 {"created_at", std::time(nullptr)},
                 {"model", model.name},
                 {"store", false},
                 {"previous_response_id", nullptr},
                 {"instructions", nullptr},
                 {"max_output_tokens", nullptr},
                 {"temperature", model.defaults.sampling.temperature},
                 {"top_p", model.defaults.sampling.top_p},
                 {"reasoning", nullptr},
                 {"text", {{"format", {{"type", "text"}}}}},
                 {"metadata", Json::object()},
                 {"parallel_tool_calls", true},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()}};
    for (const char* name :
         {"instructions", "max_output_tokens", "temperature", "top_p", "reasoning", "text",
          "metadata", "parallel_tool_calls", "tool_choice", "tools"}) {
        if (const Field field = body[name]) {
            field.spend(weigh_json(field.json()).copy_bytes());
            echo[name] = field.json();
        }
    }
    if (!warnings.empty()) {
        echo["warnings"] = warnings;
    }
    return echo;
}

}  // namespace

std::string flat_name(const Field& item) {
    return name_in(item["namespace"] ? item["namespace"].string() : "", item["name"].string());
}

Call read_response(const Field& body, const ServedModel& model, const Limits& limits) {
    refuse_stored_state(body);
    refuse_messages(body, "input");
    GenerationRequest request = read_single_choice_fields(body, model, limits);
    const Field max_tokens = body["max_output_tokens"];
    request.max_tokens = max_tokens.optional_integer(1);

    ResponsesReader reader(body, model, limits);
    Json echo = echo_request(body, model, reader.media.warnings(reader.conversation.warnings));
    Call call =
        make_call(std::move(reader.conversation), std::move(request), model, body, max_tokens);
    call.format = make_response_format(echo, std::move(reader.tools), limits.json_depth);
    return call;
}

}  // namespace halfbyte::openai
