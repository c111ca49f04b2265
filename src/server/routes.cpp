#include "server/routes.h"

#include <algorithm>
#include <array>

#include "engine/replicas.h"
#include "server/anthropic/anthropic.h"
#include "server/openai/openai.h"
#include "server/sglang/sglang.h"

namespace halfbyte {
namespace {

HttpResponse report_metrics(const ServerStatus& status, std::string_view /*rest*/) {
    return {.body = status.metrics.render(status.budget),
            .content_type = "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse report_model(const ServerStatus& status, std::string_view name) {
    return {.body = openai::model_card(status.model, name)};
}

template <std::string (*describe)(const ServedModel&)>
HttpResponse report_of(const ServerStatus& status, std::string_view /*rest*/) {
    return {.body = describe(status.model)};
}

constexpr std::array kRoutes = {
    Route{"/v1/chat/completions", openai::read_chat},
    Route{"/v1/completions", openai::read_completion},
    Route{"/v1/responses", openai::read_response},
    Route{"/v1/messages", anthropic::read_messages},
    Route{"/v1/messages/count_tokens", anthropic::count_tokens},
    Route{"/v1/models", report_of<openai::model_list>},
    Route{"/v1/models/", report_model},
    Route{"/generate", sglang::read_generate},
    Route{"/server_info", report_of<sglang::server_info>},
    Route{"/get_server_info", report_of<sglang::server_info>},
    Route{"/model_info", report_of<sglang::model_info>},
    Route{"/get_model_info", report_of<sglang::model_info>},
    Route{"/get_load", report_of<sglang::load_list>},
    Route{"/v1/loads", report_of<sglang::load_report>},
    Route{"/flush_cache", sglang::flush_cache, Access::admin},
    Route{"/reset_prefix_cache", sglang::flush_cache, Access::admin},
    Route{"/health", report_health, Access::open},
    Route{"/ready", report_health, Access::open},
    Route{"/health_generate", sglang::probe, Access::open},
    Route{kLivenessPath, report_health, Access::open},
    Route{"/metrics", report_metrics},
    Route{"/tokenize", answer_tokenize},
    Route{"/detokenize", answer_detokenize},
    Route{"/v1/tokenize", answer_tokenize},
    Route{"/v1/detokenize", answer_detokenize},
    Route{"/apply-template", answer_apply_template},
    Route{"/tokenizer_info", report_of<answer_tokenizer_info>},
};

}  // namespace

const Route* look_up_route(std::string_view path) {
    const auto route = std::ranges::find_if(kRoutes, [&](const Route& each) {
        return each.path.ends_with('/') ? path.starts_with(each.path) : path == each.path;
    });
    return route == kRoutes.end() ? nullptr : &*route;
}

const Route& find_route(std::string_view path) {
    const Route* route = look_up_route(path);
    if (route == nullptr) {
        throw ApiError(404, fmt::format("There is no route {:.200}.", path));
    }
    return *route;
}

HttpResponse error_response_for(std::string_view path, const ApiError& error) {
    return path.starts_with("/v1/messages") ? anthropic::error_response(error)
                                            : openai::error_response(error);
}

HttpResponse report_health(const ServedModel& model) {
    if (model.engines.stats().failure) {
        throw ApiError(503, "The engine has failed; the server's log has the cause.");
    }
    return {.body = R"({"status":"ok"})"};
}

}  // namespace halfbyte
