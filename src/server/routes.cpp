#include "server/routes.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>
#include <utility>
#include <variant>

#include "engine/replicas.h"
#include "server/anthropic/anthropic.h"
#include "server/cache_scope.h"
#include "server/openai/openai.h"
#include "server/sglang/sglang.h"
#include "server/text_routes.h"

namespace halfbyte {
namespace {

/// A body of this size takes some 30 ms to parse, render and tokenize.
constexpr std::size_t kBulkBytes = 256 << 10;

/// A smaller one that takes longer, as in a template's loop, starts again among those.
constexpr std::chrono::milliseconds kQuickRead{50};

constexpr std::size_t kShortBytes = 8 << 10;

/// A grammar that takes longer to compile starts again among the slow ones.
constexpr std::chrono::milliseconds kQuickCompile{100};

/// What the GET routes report on.
struct Status {
    const ServedModel& model;
    Metrics& metrics;
    const MemoryBudget& budget;
    std::int64_t created;
};

using Report = HttpResponse (*)(const Status&, std::string_view rest_of_path);
using Health = HttpResponse (*)(const ServedModel&);  // instant, so never kept waiting
using Probe = Call (*)(const ServedModel&);
using Order = std::string (*)(const ServedModel&);  // by GET or POST, whatever the body
using Convert = std::string (*)(const Field& body, const ServedModel&, const Limits&);
using Generate = Call (*)(const Field& body, const ServedModel&, const Limits&);

struct Route {
    std::string_view path;  // one that ends in a slash takes whatever follows
    std::variant<Report, Health, Probe, Order, Convert, Generate> action;
    Access access = Access::tenant;

    const char* method() const {
        return std::holds_alternative<Report>(action) || std::holds_alternative<Health>(action) ||
                       std::holds_alternative<Probe>(action)
                   ? "GET"
                   : "POST";
    }

    bool takes(std::string_view given) const {
        return given == method() || (given == "GET" && std::holds_alternative<Order>(action));
    }
};

HttpResponse report_health(const ServedModel& model) {
    if (model.engines.stats().failure) {
        throw ApiError(503, "The engine has failed; the server's log has the cause.");
    }
    return {.body = R"({"status":"ok"})"};
}

HttpResponse report_metrics(const Status& status, std::string_view /*rest*/) {
    status.metrics.record(status.budget);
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

template <std::string (*describe)(const ServedModel&)>
HttpResponse report_of(const Status& status, std::string_view /*rest*/) {
    return {.body = describe(status.model)};
}

constexpr std::array kRoutes = {
    Route{"/v1/chat/completions", openai::read_chat},
    Route{"/v1/completions", openai::read_completion},
    Route{"/v1/responses", openai::read_response},
    Route{"/v1/messages", anthropic::read_messages},
    Route{"/v1/messages/count_tokens", anthropic::count_tokens},
    Route{"/v1/models", report_models},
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

HttpResponse wrong_method(const Route& route) {
    HttpResponse response = error_response_for(
        route.path, {405, fmt::format("{} takes only {} requests.", route.path, route.method())});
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

/// One client gets at most half of a pool's threads.
int pool_size(int least) {
    return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 3, least, 24);
}

/// An upper bound for a call that waits for its grammar, whose other parts came from the body.
std::size_t waiting_bytes(const Call& call, const RequestBody& body) {
    std::size_t bytes = 3 * body.bytes();
    for (const std::vector<TokenId>& prompt : call.request.prompts) {
        bytes += 2 * prompt.capacity() * sizeof(TokenId);
    }
    return bytes;
}

}  // namespace

/// A request on its way to a reply. Its exchange owns it, so all that it holds is freed when the
/// client leaves, even while it waits in a pool.
struct Routes::Visit {
    const Route& route;
    std::string path;
    std::chrono::steady_clock::time_point arrival;
    std::string client;  // who takes turns with others in the pools
    Requester requester;
    std::shared_ptr<Exchange> exchange;

    std::optional<HttpRequest> request;  // until it is parsed
    Reservation room_for_call;
    Call call;
};

RouteTraits traits_of(std::string_view path) {
    const Route* route = look_up_route(path);
    if (route == nullptr) {
        return {.access = path == kPagePath ? Access::open : Access::tenant};
    }
    return {route->access, std::holds_alternative<Order>(route->action) ||
                               std::holds_alternative<Probe>(route->action)};
}

HttpResponse error_response_for(std::string_view path, const ApiError& error) {
    return path.starts_with("/v1/messages") ? anthropic::error_response(error)
                                            : openai::error_response(error);
}

Routes::Routes(ServedModel model, const ServerOptions& options,
               std::shared_ptr<MemoryBudget> budget)
    : model_(std::move(model)),
      limits_(options.limits),
      budget_(std::move(budget)),
      stream_interval_(options.stream_interval),
      created_(std::time(nullptr)),
      metrics_(model_),
      grammar_(model_.tokenizer, model_.engines.capacity().vocab_size, limits_.grammar),
      writers_(pool_size(6)),
      slow_compilers_(pool_size(4), WorkerPool::Priority::background),
      compilers_(pool_size(6)),
      bulk_readers_(pool_size(2), WorkerPool::Priority::background),
      readers_(pool_size(6)),
      reporters_(4) {
    limits_.top_logprobs = std::min(limits_.top_logprobs, kMaxTopLogprobs);
    limits_.logit_biases = std::min(limits_.logit_biases, kMaxLogitBiases);
    budget_->on_shortage([this](std::size_t bytes) { grammar_.give_back(bytes); });
}

Routes::~Routes() {
    stop();
}

void Routes::screen(const HttpRequest& request, const std::string& tenant) const {
    if (std::holds_alternative<Generate>(find_route(request.path).action)) {
        model_.engines.check_room(tenant);
    }
}

void Routes::handle(HttpRequest request, std::string tenant,
                    const std::shared_ptr<Exchange>& exchange) {
    const Route& route = find_route(request.path);
    if (!route.takes(request.method)) {
        exchange->respond(wrong_method(route));
        return;
    }
    if (const Health* health = std::get_if<Health>(&route.action)) {
        exchange->respond((*health)(model_));
        return;
    }
    if (std::holds_alternative<Generate>(route.action)) {
        model_.engines.check_room(tenant);
    }

    // More addresses must not get a key more turns.
    std::string client = tenant.empty() ? request.peer : tenant;
    const auto visit =
        std::make_shared<Visit>(Visit{route,
                                      request.path,
                                      request.arrival,
                                      std::move(client),
                                      {std::move(tenant), budget_, exchange->ending()},
                                      exchange,
                                      std::move(request)});
    visit->requester.tally = std::make_shared<std::atomic<std::size_t>>();
    visit->request->reservation.count_in(visit->requester.tally);

    // What it has read may be large, so the I/O thread is not the one to free it.
    exchange->keep_until_end(std::shared_ptr<void>(nullptr, [this, last = visit](void*) mutable {
        const std::string client = last->client;
        writers_.post([freed = std::move(last)] {}, client);
    }));

    if (const Probe* probe = std::get_if<Probe>(&route.action)) {
        // Behind a long prefill a probe would time out. The watchdog finds a step that is stuck.
        // Since only this thread submits probes, strangers have at most one token in the engine.
        const EngineStats stats = model_.engines.stats();
        if (stats.failure || stats.running + stats.queued > 0) {
            exchange->respond(report_health(model_));
        } else {
            visit->call = (*probe)(model_);
            submit(visit);
        }
    } else if (route.takes("GET")) {
        run_on(reporters_, visit, &Routes::report);
    } else if (visit->request->body.size() < kBulkBytes) {
        run_on(readers_, visit, &Routes::read_quickly);
    } else {
        run_on(bulk_readers_, visit, &Routes::read);
    }
}

void Routes::run_on(WorkerPool& pool, const SharedVisit& visit, Stage stage) {
    const auto task = [this, waiting = std::weak_ptr(visit), stage] {
        const SharedVisit visit = waiting.lock();
        if (!visit) {
            return;
        }
        try {
            if (std::holds_alternative<Generate>(visit->route.action)) {
                model_.engines.check_room(visit->requester.tenant);  // It may have filled since.
            }
            (this->*stage)(visit);
        } catch (const std::exception&) {
            // For one who has left this does nothing.
            visit->exchange->respond(error_response_for(visit->path, current_api_error()));
        }
    };

    // A client's short requests do not wait behind its longer ones either.
    const bool is_short = visit->request && visit->request->body.size() < kShortBytes;
    pool.post(task, is_short ? visit->client + ", short" : visit->client);
}

void Routes::report(const SharedVisit& visit) {
    const Route& route = visit->route;
    if (const Order* order = std::get_if<Order>(&route.action)) {
        visit->exchange->respond({.body = (*order)(model_)});
        return;
    }
    visit->exchange->respond(std::get<Report>(route.action)({model_, metrics_, *budget_, created_},
                                                            visit->path.substr(route.path.size())));
}

void Routes::read_quickly(const SharedVisit& visit) {
    visit->requester.turn_ends = std::chrono::steady_clock::now() + kQuickRead;
    try {
        read(visit);
    } catch (const TurnOver&) {
        visit->requester.turn_ends.reset();
        run_on(bulk_readers_, visit, &Routes::read);
    }
}

void Routes::read(const SharedVisit& visit) {
    Requester& requester = visit->requester;
    std::optional<RequestBody> body(std::in_place, visit->request->body, limits_, requester);
    const Generate* generate = std::get_if<Generate>(&visit->route.action);
    const std::optional<int> replica =
        generate != nullptr ? pinned_replica(*visit->request, body->root(), model_.engines.size())
                            : std::nullopt;
    if (!requester.turn_ends) {
        visit->request.reset();  // It will not have to start again.
    }

    if (generate == nullptr) {
        std::string answer = std::get<Convert>(visit->route.action)(body->root(), model_, limits_);
        body.reset();
        visit->exchange->respond({.body = std::move(answer)});
        return;
    }

    Call call = (*generate)(body->root(), model_, limits_);
    call.request.replica = replica;
    call.request.cache_scopes =
        read_cache_scopes(body->root(), requester.tenant, call.request.prompts.size(), limits_);
    const std::size_t call_bytes = waiting_bytes(call, *body);
    body.reset();
    visit->request.reset();
    requester.turn_ends.reset();

    visit->call = std::move(call);
    if (visit->call.rules) {
        visit->room_for_call = requester.reservation();
        visit->room_for_call.resize(call_bytes, "the request");
        run_on(compilers_, visit, &Routes::compile_quickly);
    } else {
        submit(visit);
    }
}

void Routes::compile_quickly(const SharedVisit& visit) {
    if (grammar_.prepare(*visit->call.rules, kQuickCompile, visit->requester)) {
        compile(visit);
    } else {
        run_on(slow_compilers_, visit, &Routes::compile);
    }
}

void Routes::compile(const SharedVisit& visit) {
    visit->call.request.constraint = grammar_.compile(*visit->call.rules, visit->requester);
    submit(visit);
}

void Routes::submit(const SharedVisit& visit) {
    visit->requester.check_present();
    visit->room_for_call = {};  // The reply counts it from here on.
    visit->call.request.requester = visit->requester;
    start_reply({model_, metrics_, writers_, visit->client, stream_interval_},
                std::move(visit->call), visit->exchange, visit->arrival);
}

void Routes::stop() {
    for (WorkerPool* pool :
         {&reporters_, &readers_, &bulk_readers_, &compilers_, &slow_compilers_, &writers_}) {
        pool->stop();
    }
    budget_->on_shortage({});
}

}  // namespace halfbyte
