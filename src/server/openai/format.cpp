#include "server/openai/format.h"

#include <nlohmann/json.hpp>

#include <ctime>
#include <map>

#include "server/openai/openai.h"

namespace halfbyte::openai {
namespace {

constexpr const char* kDoneEvent = "data: [DONE]\n\n";

Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

const char* error_type(int status) {
    static const std::map<int, const char*> types = {
        {401, "authentication_error"}, {403, "permission_error"}, {429, "rate_limit_error"}};
    const char* general = status < 500 ? "invalid_request_error" : "server_error";
    return types.contains(status) ? types.at(status) : general;
}

Json error_json(const ApiError& error) {
    return {{"error",
             {{"message", error.what()},
              {"type", error_type(error.status)},
              {"param", or_null(error.param)},
              {"code", or_null(error.code)}}}};
}

const char* finish_reason_json(const Delta& delta) {
    if (!delta.finish) {
        return "null";
    }
    if (delta.finish != Finish::stop) {
        return R"("length")";
    }
    return delta.called ? R"("tool_calls")" : R"("stop")";
}

Json usage_json(const Usage& usage) {
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.completion_tokens},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
            {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

std::string usage_ending(const Usage& usage) {
    return fmt::format(R"(,"usage":{}}})", to_text(usage_json(usage)));
}

}  // namespace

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

HttpResponse BasicFormat::error(const ApiError& error) const {
    return error_response(error);
}

LazyText BasicFormat::closing_events(const Usage& /*usage*/) {
    return kDoneEvent;
}

LazyText BasicFormat::error_events(const ApiError& error) {
    return fmt::format("data: {}\n\n{}", to_text(error_json(error)), kDoneEvent);
}

Format::Format(const Names& names, const Field& body, const ServedModel& model, std::string extra)
    : extra_(std::move(extra)),
      include_usage_(body["stream_options"]["include_usage"].boolean_or(false)) {
    const auto opening = [id = random_id(names.id_prefix), created = std::time(nullptr),
                          name = to_text(model.name)](const char* object) {
        return fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":)", id,
                           object, created, name);
    };
    body_opening_ = opening(names.object);
    chunk_opening_ = "data: " + opening(names.chunk_object);
}

LazyText Format::body(std::span<const Delta> choices, const Usage& usage) const {
    const auto choice = [this, choices](std::size_t index) { return whole_choice(choices[index]); };
    return body_opening_ + json_list(choices.size(), choice) + (extra_ + usage_ending(usage));
}

LazyText Format::closing_events(const Usage& usage) {
    if (!include_usage_) {
        return kDoneEvent;
    }
    return fmt::format("{}[]{}\n\n{}", chunk_opening_, usage_ending(usage), kDoneEvent);
}

LazyText Format::chunk(LazyText choice, bool is_first) const {
    return chunk_opening_ + "[" + std::move(choice) +
           fmt::format("]{}{}}}\n\n", is_first ? extra_ : "",
                       include_usage_ ? R"(,"usage":null)" : "");
}

LazyText Format::make_choice(const Delta& delta, const char* key, LazyText content,
                             LazyText logprobs) {
    return fmt::format(R"({{"index":{},"{}":)", delta.index, key) + std::move(content) +
           R"(,"logprobs":)" + std::move(logprobs) +
           fmt::format(R"(,"finish_reason":{}}})", finish_reason_json(delta));
}

}  // namespace halfbyte::openai
