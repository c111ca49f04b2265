#include <nlohmann/json.hpp>

#include <map>

#include "server/anthropic/anthropic.h"
#include "server/block_format.h"
#include "server/openai/openai.h"

namespace halfbyte::anthropic {
namespace {

using Kind = OutputPart::Kind;

/// Nothing checks it, but some clients drop a thinking block that has none.
constexpr const char* kSignature = "halfbyte";

const char* error_type(int status) {
    static const std::map<int, const char*> types = {
        {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
        {413, "request_too_large"},    {429, "rate_limit_error"}, {503, "overloaded_error"}};
    const char* general = status < 500 ? "invalid_request_error" : "api_error";
    return types.contains(status) ? types.at(status) : general;
}

Json error_json(const ApiError& error) {
    return {{"type", "error"},
            {"error", {{"type", error_type(error.status)}, {"message", error.what()}}}};
}

Json usage_json(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
            {"cache_read_input_tokens", usage.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", usage.completion_tokens}};
}

Json stop_json(const Delta& output) {
    Json stop = {{"stop_reason", nullptr}, {"stop_sequence", nullptr}};
    if (output.called) {
        stop["stop_reason"] = "tool_use";
    } else if (!output.stop_string.empty()) {
        stop["stop_reason"] = "stop_sequence";
        stop["stop_sequence"] = output.stop_string;
    } else if (output.finish) {
        stop["stop_reason"] = output.finish == Finish::stop ? "end_turn" : "max_tokens";
    }
    return stop;
}

class MessageFormat : public BlockFormat {
public:
    MessageFormat(std::string model_name, const Limits& limits, std::size_t prompt_tokens,
                  std::vector<std::string> warnings)
        : model_name_(std::move(model_name)),
          json_depth_(limits.json_depth),
          prompt_tokens_(static_cast<std::int64_t>(prompt_tokens)),
          warnings_(std::move(warnings)) {}

    LazyText body(std::span<const Delta> choices, const Usage& usage) const override {
        return to_text(message(choices.front(), usage));
    }

    HttpResponse error(const ApiError& error) const override { return error_response(error); }

    LazyText closing_events(const Usage& usage) override {
        return typed_event({{"type", "message_delta"},
                            {"delta", stop_json(streamed())},
                            {"usage", usage_json(usage)}}) +
               typed_event({{"type", "message_stop"}});
    }

    LazyText error_events(const ApiError& error) override { return typed_event(error_json(error)); }

private:
    Json message(const Delta& output, const Usage& usage) const {
        Json answer = {{"id", random_id("msg_")},
                       {"type", "message"},
                       {"role", "assistant"},
                       {"model", model_name_},
                       {"content", Json::array()}};
        answer.update(stop_json(output));
        answer["usage"] = usage_json(usage);
        if (!warnings_.empty()) {
            answer["warnings"] = warnings_;
        }
        for (const OutputPart& part : output.parts) {
            answer["content"].push_back(block_json(part));
        }
        return answer;
    }

    Json block_json(const OutputPart& part) const {
        if (part.kind == Kind::answer) {
            return {{"type", "text"}, {"text", part.text}};
        }
        if (part.kind == Kind::reasoning) {
            return {{"type", "thinking"},
                    {"thinking", part.text},
                    {"signature", part.text.empty() ? "" : kSignature}};
        }
        return {{"type", "tool_use"},
                {"id", random_id("toolu_")},
                {"name", part.name},
                {"input", arguments_object(part, json_depth_)}};
    }

    LazyText opening_events(const Delta& first) override {
        const Usage usage{.prompt_tokens = prompt_tokens_, .cached_tokens = first.cached_tokens};
        return typed_event({{"type", "message_start"}, {"message", message({}, usage)}});
    }

    std::string open_block(std::size_t index, const OutputPart& block) override {
        return typed_event(
            {{"type", "content_block_start"},
             {"index", index},
             {"content_block", block_json({.kind = block.kind, .name = block.name})}});
    }

    std::string grow_block(std::size_t index, const OutputPart& addition) override {
        if (addition.kind == Kind::answer) {
            return delta_event(index, "text_delta", "text", addition.text);
        }
        if (addition.kind == Kind::reasoning) {
            return delta_event(index, "thinking_delta", "thinking", addition.text);
        }
        return delta_event(index, "input_json_delta", "partial_json", addition.text);
    }

    std::string close_block(std::size_t index, const OutputPart& block) override {
        const std::string signature =
            block.kind == Kind::reasoning
                ? delta_event(index, "signature_delta", "signature", kSignature)
                : "";
        return signature + typed_event({{"type", "content_block_stop"}, {"index", index}});
    }

    static std::string delta_event(std::size_t index, const char* type, const char* key,
                                   const std::string& text) {
        return typed_event({{"type", "content_block_delta"},
                            {"index", index},
                            {"delta", {{"type", type}, {key, text}}}});
    }

    std::string model_name_;
    int json_depth_;
    std::int64_t prompt_tokens_;
    std::vector<std::string> warnings_;
};

}  // namespace

std::unique_ptr<ReplyFormat> make_format(std::string model_name, const Limits& limits,
                                         std::size_t prompt_tokens,
                                         std::vector<std::string> warnings) {
    return std::make_unique<MessageFormat>(std::move(model_name), limits, prompt_tokens,
                                           std::move(warnings));
}

HttpResponse error_response(const ApiError& error) {
    HttpResponse response = openai::error_response(error);  // for its headers
    response.body = to_text(error_json(error));
    return response;
}

}  // namespace halfbyte::anthropic
