#include <nlohmann/json.hpp>

#include "server/block_format.h"
#include "server/openai/openai.h"

namespace halfbyte::openai {
namespace {

Json response_usage(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens},
            {"input_tokens_details",
             {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
            {"output_tokens", usage.completion_tokens},
            {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

/// Empty if the call was cut, so that no client runs a part of it.
std::string custom_input(const OutputPart& call) {
    const Json input = parse_object(call.text, 1);
    if (!call.whole) {
        return "";
    }
    return input.size() == 1 && input.front().is_string() ? input.front().get<std::string>()
                                                          : call.text;
}

class ResponseFormat : public BlockFormat {
public:
    ResponseFormat(const Json& echo, ClientTools tools, int json_depth)
        : echo_(to_text(echo)), tools_(std::move(tools)), json_depth_(json_depth) {
        echo_.back() = ',';
        echo_.shrink_to_fit();
        kept_bytes_ = echo_.size();
        for (const auto& [name, tool] : tools_) {
            kept_bytes_ += 3 * sizeof tool + name.size() + tool.name.size() + tool.space.size();
        }
    }

    std::size_t held_bytes() const override { return kept_bytes_ + BlockFormat::held_bytes(); }

    LazyText body(std::span<const Delta> choices, const Usage& usage) const override {
        return finished(choices.front(), usage);
    }

    HttpResponse error(const ApiError& error) const override { return error_response(error); }

    LazyText closing_events(const Usage& usage) override {
        return response_event(status_of(streamed()), finished(streamed(), usage));
    }

    LazyText error_events(const ApiError& error) override {
        LazyText opening = sequence_ == 0 ? opening_events({}) : "";
        const Json cause = {{"code", error_code(error)}, {"message", error.what()}};
        return std::move(opening) +
               response_event("failed", response("failed", {{"error", cause}}));
    }

private:
    using Kind = OutputPart::Kind;

    /// The API has a closed list of them.
    static const char* error_code(const ApiError& error) {
        if (error.status == 429) {
            return "rate_limit_exceeded";
        }
        return error.status == 400 ? "invalid_prompt" : "server_error";
    }

    static const char* status_of(const Delta& output) {
        return output.finish == Finish::length ? "incomplete" : "completed";
    }

    LazyText response(const char* status, const Json& changes = Json::object(),
                      LazyText output = "[]") const {
        Json members = {{"status", status},
                        {"error", nullptr},
                        {"incomplete_details", nullptr},
                        {"usage", nullptr}};
        members.update(changes);
        const std::string text = to_text(members);
        return LazyText::borrowed(echo_) + text.substr(1, text.size() - 2) + R"(,"output":)" +
               std::move(output) + "}";
    }

    LazyText finished(const Delta& output, const Usage& usage) const {
        Json changes = {{"usage", response_usage(usage)}};
        if (output.finish == Finish::length) {
            changes["incomplete_details"] = {{"reason", "max_output_tokens"}};
        }
        const auto item = [this, &output](std::size_t index) {
            return to_text(closed_item(index, output));
        };
        return response(status_of(output), changes, json_list(output.parts.size(), item));
    }

    LazyText response_event(const char* stage, LazyText response) {
        return fmt::format(
                   "event: response.{0}\ndata: "
                   R"({{"type":"response.{0}","sequence_number":{1},"response":)",
                   stage, sequence_++) +
               std::move(response) + "}\n\n";
    }

    Json closed_item(std::size_t index, const Delta& output) const {
        const OutputPart& block = output.parts[index];
        const bool cut = block.kind == Kind::call
                             ? !block.whole
                             : index + 1 == output.parts.size() && output.finish == Finish::length;
        return item(index, block, cut ? "incomplete" : "completed");
    }

    Json item(std::size_t index, const OutputPart& block, const char* status) const {
        Json item = {{"id", id_of("item", index)}, {"type", "message"}, {"status", status}};
        if (block.kind == Kind::call) {
            describe_call(index, block, item);
            return item;
        }
        if (block.kind == Kind::reasoning) {
            item["type"] = "reasoning";
            item["summary"] = Json::array();
        } else {
            item["role"] = "assistant";
        }
        item["content"] = block.text.empty() ? Json::array() : Json::array({content_part(block)});
        return item;
    }

    void describe_call(std::size_t index, const OutputPart& call, Json& item) const {
        const ClientTool tool = tool_of(call);
        item["call_id"] = id_of("call", index);
        if (tool.search) {
            item["type"] = "tool_search_call";
            item["execution"] = "client";
            item["arguments"] = arguments_object(call, json_depth_);
            return;
        }
        item["type"] = tool.custom ? "custom_tool_call" : "function_call";
        item["name"] = tool.name;
        if (!tool.space.empty()) {
            item["namespace"] = tool.space;
        }
        item[tool.custom ? "input" : "arguments"] = tool.custom ? custom_input(call) : call.text;
    }

    static Json content_part(const OutputPart& block) {
        if (block.kind == Kind::reasoning) {
            return {{"type", "reasoning_text"}, {"text", block.text}};
        }
        return {{"type", "output_text"}, {"text", block.text}, {"annotations", Json::array()}};
    }

    ClientTool tool_of(const OutputPart& call) const {
        const auto found = tools_.find(call.name);
        return found == tools_.end() ? ClientTool{call.name} : found->second;
    }

    std::string id_of(std::string_view prefix, std::size_t index) const {
        return fmt::format("{}_{}{}", prefix, salt_, index);
    }

    LazyText opening_events(const Delta& /*first*/) override {
        LazyText created = response_event("created", response("in_progress"));
        return std::move(created) + response_event("in_progress", response("in_progress"));
    }

    std::string open_block(std::size_t index, const OutputPart& block) override {
        const OutputPart empty{.kind = block.kind, .name = block.name};
        std::string events =
            numbered("response.output_item.added",
                     {{"output_index", index}, {"item", item(index, empty, "in_progress")}});
        if (block.kind != Kind::call) {
            events += part_event("content_part.added", index, "part", content_part(empty));
        }
        return events;
    }

    std::string grow_block(std::size_t index, const OutputPart& addition) override {
        if (addition.kind != Kind::call) {
            return part_event(text_event(addition, "delta"), index, "delta", addition.text);
        }
        const ClientTool tool = tool_of(streamed().parts[index]);
        return tool.custom || tool.search
                   ? ""
                   : item_event("function_call_arguments.delta", index, {{"delta", addition.text}});
    }

    std::string close_block(std::size_t index, const OutputPart& block) override {
        std::string events;
        if (block.kind != Kind::call) {
            events = part_event(text_event(block, "done"), index, "text", block.text);
            events += part_event("content_part.done", index, "part", content_part(block));
        } else if (const ClientTool tool = tool_of(block); tool.custom) {
            const std::string input = custom_input(block);
            events = item_event("custom_tool_call_input.delta", index, {{"delta", input}});
            events += item_event("custom_tool_call_input.done", index, {{"input", input}});
        } else if (!tool.search) {
            events = item_event("function_call_arguments.done", index,
                                {{"name", tool.name}, {"arguments", block.text}});
        }
        return events +
               numbered("response.output_item.done",
                        {{"output_index", index}, {"item", closed_item(index, streamed())}});
    }

    static std::string text_event(const OutputPart& block, std::string_view stage) {
        return fmt::format("{}_text.{}", block.kind == Kind::answer ? "output" : "reasoning",
                           stage);
    }

    std::string part_event(const std::string& type, std::size_t index, const char* key,
                           Json value) {
        Json members = {{"content_index", 0}, {key, std::move(value)}};
        if (type.starts_with("output_text")) {
            members["logprobs"] = Json::array();
        }
        return item_event(type, index, members);
    }

    std::string item_event(const std::string& type, std::size_t index, const Json& members) {
        Json all = {{"item_id", id_of("item", index)}, {"output_index", index}};
        all.update(members);
        return numbered("response." + type, all);
    }

    std::string numbered(const std::string& type, const Json& members) {
        Json data = {{"type", type}, {"sequence_number", sequence_++}};
        data.update(members);
        return typed_event(data);
    }

    std::string echo_;  // the start of every response, rendered once
    ClientTools tools_;
    std::size_t kept_bytes_;
    int json_depth_;
    std::string salt_ = random_id("");
    int sequence_ = 0;
};

}  // namespace

std::unique_ptr<ReplyFormat> make_response_format(const Json& echo, ClientTools tools,
                                                  int json_depth) {
    return std::make_unique<ResponseFormat>(echo, std::move(tools), json_depth);
}

}  // namespace halfbyte::openai
