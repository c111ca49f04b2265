#include "server/openai/format.h"

#include <nlohmann/json.hpp>

#include <ctime>
#include <random>

#include "server/openai/openai.h"

namespace halfbyte::openai {
namespace {

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

const char* error_type(int status) {
    if (status == 401) {
        return "authentication_error";
    }
    if (status == 403) {
        return "permission_error";
    }
    if (status == 429) {
        return "rate_limit_error";
    }
    return status < 500 ? "invalid_request_error" : "server_error";
}

Json error_json(const ApiError& error) {
    return {{"error",
             {{"message", error.what()},
              {"type", error_type(error.status)},
              {"param", or_null(error.param)},
              {"code", or_null(error.code)}}}};
}

Json finish_reason_json(const Delta& delta) {
    if (!delta.finish) {
        return nullptr;
    }
    if (delta.finish != Finish::stop) {
        return "length";
    }
    return delta.called ? "tool_calls" : "stop";
}

Json usage_json(const Usage& usage) {
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.completion_tokens},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
            {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

/// Has room for every member, because an ordered object copies its values when it grows.
Json roomy_object() {
    constexpr std::size_t kMembers = 6;
    Json object = Json::object();
    object.get_ref<Json::object_t&>().reserve(kMembers);
    return object;
}

}  // namespace

std::string event(const Json& data) {
    return fmt::format("data: {}\n\n", to_text(data));
}

std::string random_id(std::string_view prefix) {
    std::random_device source;
    return fmt::format("{}{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

std::string error_events(const ApiError& error) {
    return event(error_json(error)) + kDoneEvent;
}

HttpResponse error_response(const ApiError& error) {
    HttpResponse response{.status = error.status, .body = to_text(error_json(error))};
    if (error.status == 429 || error.status == 503) {
        response.headers.emplace_back("Retry-After", std::to_string(error.retry_after_seconds));
    }
    if (error.status == 401) {
        response.headers.emplace_back("WWW-Authenticate", "Bearer");
    }
    return response;
}

Format::Format(const Names& names, const Field& body, const ServedModel& model)
    : names_(names),
      id_(random_id(names.id_prefix)),
      created_(std::time(nullptr)),
      model_name_(model.name),
      include_usage_(body["stream_options"]["include_usage"].boolean_or(false)) {}

std::string Format::body(std::span<const Delta> choices, const Usage& usage) const {
    Json list = Json::array();
    for (const Delta& choice : choices) {
        list.push_back(whole_choice(choice));
    }
    Json answer = envelope(names_.object, std::move(list));
    answer["usage"] = usage_json(usage);
    return to_text(answer);
}

HttpResponse Format::error(const ApiError& error) const {
    return error_response(error);
}

std::string Format::closing_events(const Usage& usage) {
    if (!include_usage_) {
        return kDoneEvent;
    }
    Json data = envelope(names_.chunk_object, Json::array());
    data["usage"] = usage_json(usage);
    return event(data) + kDoneEvent;
}

std::string Format::error_events(const ApiError& error) {
    return openai::error_events(error);
}

std::string Format::chunk(Json choice) const {
    Json data = envelope(names_.chunk_object, Json::array({std::move(choice)}));
    if (include_usage_) {
        data["usage"] = nullptr;
    }
    return event(data);
}

Json Format::make_choice(const Delta& delta, const char* key, Json content, Json logprobs) {
    Json choice = roomy_object();
    choice["index"] = delta.index;
    choice[key] = std::move(content);
    choice["logprobs"] = std::move(logprobs);
    choice["finish_reason"] = finish_reason_json(delta);
    return choice;
}

Json Format::envelope(const char* object, Json choices) const {
    Json data = roomy_object();
    data["id"] = id_;
    data["object"] = object;
    data["created"] = created_;
    data["model"] = model_name_;
    data["choices"] = std::move(choices);
    return data;
}

}  // namespace halfbyte::openai
