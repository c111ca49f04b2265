#include "server/routes.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>
#include <utility>
#include <variant>

#include "engine/replicas.h"
#include "server/openai/openai.h"
#include "server/sglang/sglang.h"
#include "server/text_routes.h"

namespace halfbyte {
namespace {

/// What the GET routes report on.
struct Status {
    const ServedModel& model;
    Metrics& metrics;
    std::int64_t created;
};

using Report = HttpResponse (*)(const Status&, std::string_view rest_of_path);
using Convert = std::string (*)(const Field& body, const ServedModel&, const Limits&);
using Generate = Call (*)(const Field& body, const ServedModel&, const Limits&);

struct Route {
    std::string_view path;  // one that ends in a slash takes whatever follows
    std::variant<Report, Convert, Generate> action;

    const char* method() const { return std::holds_alternative<Report>(action) ? "GET" : "POST"; }
};

HttpResponse report_health(const Status& status, std::string_view /*rest*/) {
    if (status.model.engines.stats().failure) {
        throw ApiError(503, "The engine has failed; the server's log has the cause.");
    }
    return {.body = R"({"status":"ok"})"};
}

HttpResponse report_metrics(const Status& status, std::string_view /*rest*/) {
    return {.body = status.metrics.render(),
            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse report_models(const Status& status, std::string_view /*rest*/) {
    return {.body = openai::model_list(status.model, status.created)};
}

HttpResponse report_model(const Status& status, std::string_view name) {
    if (name != status.model.name) {
        throw ApiError(404,
                       fmt::format("There is no model '{:.200}': this server has '{}'.", name,
                                   status.model.name),
                       "model", "model_not_found");
    }
    return {.body = openai::model_card(status.model, status.created)};
}

HttpResponse report_tokenizer(const Status& status, std::string_view /*rest*/) {
    return {.body = answer_tokenizer_info(status.model)};
}

HttpResponse report_server(const Status& status, std::string_view /*rest*/) {
    return {.body = sglang::server_info(status.model)};
}

constexpr std::array kRoutes = {
    Route{"/v1/chat/completions", openai::read_chat},
    Route{"/v1/completions", openai::read_completion},
    Route{"/v1/models", report_models},
    Route{"/v1/models/", report_model},
    Route{"/generate", sglang::read_generate},
    Route{"/server_info", report_server},
    Route{"/get_server_info", report_server},
    Route{"/health", report_health},
    Route{"/metrics", report_metrics},
    Route{"/tokenize", answer_tokenize},
    Route{"/detokenize", answer_detokenize},
    Route{"/apply-template", answer_apply_template},
    Route{"/tokenizer_info", report_tokenizer},
};

const Route& find_route(std::string_view path) {
    for (const Route& route : kRoutes) {
        if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path) {
            return route;
        }
    }
    throw ApiError(404, fmt::format("There is no route {:.200}.", path));
}

HttpResponse wrong_method(const Route& route) {
    HttpResponse response = openai::error_response(
        {405, fmt::format("{} takes only {} requests.", route.path, route.method())});
    response.headers.emplace_back("Allow", route.method());
    return response;
}

/// The header beats the body's fields, as in SGLang.
std::optional<int> pinned_replica(const HttpRequest& request, const Field& body, int replicas) {
    if (const auto header = request.headers.find("x-data-parallel-rank");
        header != request.headers.end()) {
        for (int replica = 0; replica < replicas; ++replica) {
            if (header->second == std::to_string(replica)) {
                return replica;
            }
        }
        throw ApiError(
            400,
            fmt::format(
                "X-Data-Parallel-Rank must be a whole number from 0 to {}, but is '{:.32}'.",
                replicas - 1, header->second),
            "X-Data-Parallel-Rank");
    }
    for (const char* name : {"routed_dp_rank", "data_parallel_rank"}) {
        if (const Field field = body[name]) {
            return field.integer(0, replicas - 1);
        }
    }
    return std::nullopt;
}

void answer_post(const Route& route, const HttpRequest& request,
                 const std::shared_ptr<Exchange>& exchange, const ReplyContext& context,
                 const Limits& limits) {
    if (exchange->ended()) {
        return;
    }
    try {
        const RequestBody body(request.body, limits.json_depth);
        if (const Convert* convert = std::get_if<Convert>(&route.action)) {
            exchange->respond({.body = (*convert)(body.root(), context.model, limits)});
        } else {
            Call call = std::get<Generate>(route.action)(body.root(), context.model, limits);
            call.request.replica =
                pinned_replica(request, body.root(), context.model.engines.size());
            start_reply(context, std::move(call), exchange, request.arrival);
        }
    } catch (const std::exception&) {
        exchange->respond(openai::error_response(current_api_error()));
    }
}

int pool_size() {
    return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 4, 4, 16);
}

}  // namespace

Routes::Routes(ServedModel model, const Limits& limits)
    : model_(std::move(model)),
      limits_(limits),
      created_(std::time(nullptr)),
      metrics_(model_),
      writers_(pool_size()),
      readers_(pool_size()) {
    limits_.top_logprobs = std::min(limits.top_logprobs, kMaxTopLogprobs);
    limits_.logit_biases = std::min(limits.logit_biases, kMaxLogitBiases);
}

void Routes::handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
    try {
        const Route& route = find_route(request.path);
        if (request.method != route.method()) {
            exchange->respond(wrong_method(route));
        } else if (const Report* report = std::get_if<Report>(&route.action)) {
            const std::string_view rest = std::string_view(request.path).substr(route.path.size());
            exchange->respond((*report)({model_, metrics_, created_}, rest));
        } else {
            readers_.post([this, &route, request = std::move(request), exchange] {
                answer_post(route, request, exchange, {model_, metrics_, writers_}, limits_);
            });
        }
    } catch (const std::exception&) {
        exchange->respond(openai::error_response(current_api_error()));
    }
}

void Routes::stop() {
    readers_.stop();
    writers_.stop();
}

}  // namespace halfbyte
