#include "server/dispatcher.h"

#include <algorithm>
#include <ctime>
#include <thread>
#include <utility>

#include "engine/replicas.h"
#include "server/fields/cache_scope.h"
#include "server/fields/request_body.h"
#include "server/routes.h"

namespace halfbyte {
namespace {

/// A body of this size takes some 30 ms to parse, render and tokenize.
constexpr std::size_t kBulkBytes = 256 << 10;

/// A smaller one that takes longer, as in a template's loop, starts again among those.
constexpr std::chrono::milliseconds kQuickRead{50};

constexpr std::size_t kShortBytes = 8 << 10;

/// A grammar that takes longer to compile starts again among the slow ones.
constexpr std::chrono::milliseconds kQuickCompile{100};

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
            return field.integer(0, {replicas - 1});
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
struct Dispatcher::Job {
    const Route& route;
    std::string path;
    std::chrono::steady_clock::time_point arrival;
    std::string client;  // who takes turns with others in the pools
    Requester requester;
    std::shared_ptr<Exchange> exchange;

    std::optional<HttpRequest> request;  // until it is parsed
    Reservation reservation;
    Call call;
};

Dispatcher::Dispatcher(ServedModel model, const ServerOptions& options,
                       std::shared_ptr<MemoryBudget> budget)
    : model_(std::move(model)),
      limits_(options.limits),
      budget_(std::move(budget)),
      stream_interval_(options.stream_interval),
      metrics_(model_),
      grammar_(model_.tokenizer, model_.engines.capacity().vocab_size, limits_.grammar),
      writers_(pool_size(6)),
      slow_compilers_(pool_size(4), WorkerPool::Priority::background),
      compilers_(pool_size(6)),
      bulk_readers_(pool_size(2), WorkerPool::Priority::background),
      readers_(pool_size(6)),
      reporters_(4) {
    model_.card.created = std::time(nullptr);
    limits_.top_logprobs = std::min(limits_.top_logprobs, kMaxTopLogprobs);
    limits_.logit_biases = std::min(limits_.logit_biases, kMaxLogitBiases);
    budget_->on_shortage([this](std::size_t bytes) { grammar_.give_back(bytes); });
}

Dispatcher::~Dispatcher() {
    stop();
}

void Dispatcher::screen(const HttpRequest& request, const std::string& tenant) const {
    if (find_route(request.path).is<Route::Generate>()) {
        model_.engines.check_room(tenant);
    }
}

void Dispatcher::handle(HttpRequest request, std::string tenant,
                        const std::shared_ptr<Exchange>& exchange) {
    const Route& route = find_route(request.path);
    if (!route.takes(request.method)) {
        exchange->respond(wrong_method(route));
        return;
    }
    if (const Route::Health* health = std::get_if<Route::Health>(&route.action)) {
        exchange->respond((*health)(model_));
        return;
    }
    screen(request, tenant);

    // More addresses must not get a key more turns.
    std::string client = tenant.empty() ? request.peer : tenant;
    const auto job = std::make_shared<Job>(Job{route,
                                               request.path,
                                               request.arrival,
                                               std::move(client),
                                               {std::move(tenant), budget_, exchange->ending()},
                                               exchange,
                                               std::move(request)});
    job->requester.tally = std::make_shared<std::atomic<std::size_t>>();
    job->request->reservation.count_in(job->requester.tally);

    // What it has read may be large, so the I/O thread is not the one to free it.
    exchange->keep_until_end(std::shared_ptr<void>(nullptr, [this, last = job](void*) mutable {
        const std::string client = last->client;
        writers_.post([freed = std::move(last)] {}, client);
    }));

    if (const Route::Probe* probe = std::get_if<Route::Probe>(&route.action)) {
        // Behind a long prefill a probe would time out. The watchdog finds a step that is stuck.
        // Since only this thread submits probes, strangers have at most one token in the engine.
        const EngineStats stats = model_.engines.stats();
        if (stats.failure || stats.running + stats.queued > 0) {
            exchange->respond(report_health(model_));
        } else {
            job->call = (*probe)(model_);
            submit(job);
        }
    } else if (route.takes("GET")) {
        run_on(reporters_, job, &Dispatcher::report);
    } else if (job->request->body.size() < kBulkBytes) {
        run_on(readers_, job, &Dispatcher::read_quickly);
    } else {
        run_on(bulk_readers_, job, &Dispatcher::read);
    }
}

void Dispatcher::run_on(WorkerPool& pool, const SharedJob& job, Stage stage) {
    const auto task = [this, waiting = std::weak_ptr(job), stage] {
        const SharedJob job = waiting.lock();
        if (!job) {
            return;
        }
        try {
            if (job->route.is<Route::Generate>()) {
                model_.engines.check_room(job->requester.tenant);  // It may have filled since.
            }
            (this->*stage)(job);
        } catch (const std::exception&) {
            // For one who has left this does nothing.
            job->exchange->respond(error_response_for(job->path, current_api_error()));
        }
    };

    // A client's short requests do not wait behind its longer ones either.
    const bool is_short = job->request && job->request->body.size() < kShortBytes;
    pool.post(task, is_short ? job->client + ", short" : job->client);
}

void Dispatcher::report(const SharedJob& job) {
    const Route& route = job->route;
    if (const Route::Control* control = std::get_if<Route::Control>(&route.action)) {
        job->exchange->respond({.body = (*control)(model_)});
        return;
    }
    job->exchange->respond(std::get<Route::Report>(route.action)(
        {model_, metrics_, *budget_}, job->path.substr(route.path.size())));
}

void Dispatcher::read_quickly(const SharedJob& job) {
    job->requester.turn_ends = std::chrono::steady_clock::now() + kQuickRead;
    try {
        read(job);
    } catch (const TurnOver&) {
        job->requester.turn_ends.reset();
        run_on(bulk_readers_, job, &Dispatcher::read);
    }
}

void Dispatcher::read(const SharedJob& job) {
    Requester& requester = job->requester;
    std::optional<RequestBody> body(std::in_place, job->request->body, limits_, requester);
    const Route::Generate* generate = std::get_if<Route::Generate>(&job->route.action);
    const std::optional<int> replica =
        generate != nullptr ? pinned_replica(*job->request, body->root(), model_.engines.size())
                            : std::nullopt;
    if (!requester.turn_ends) {
        job->request.reset();  // It will not have to start again.
    }

    if (generate == nullptr) {
        std::string answer =
            std::get<Route::Convert>(job->route.action)(body->root(), model_, limits_);
        body.reset();
        job->exchange->respond({.body = std::move(answer)});
        return;
    }

    Call call = (*generate)(body->root(), model_, limits_);
    call.request.replica = replica;
    call.request.cache_scopes =
        read_cache_scopes(body->root(), requester.tenant, call.request.prompts.size(), limits_);
    const std::size_t call_bytes = waiting_bytes(call, *body);
    body.reset();
    job->request.reset();
    requester.turn_ends.reset();

    job->call = std::move(call);
    if (job->call.request.rules) {
        job->reservation = requester.reservation();
        job->reservation.resize(call_bytes, "the request");
        run_on(compilers_, job, &Dispatcher::compile_quickly);
    } else {
        submit(job);
    }
}

void Dispatcher::compile_quickly(const SharedJob& job) {
    if (grammar_.prepare(*job->call.request.rules, kQuickCompile, job->requester)) {
        compile(job);
    } else {
        run_on(slow_compilers_, job, &Dispatcher::compile);
    }
}

void Dispatcher::compile(const SharedJob& job) {
    GenerationRequest& request = job->call.request;
    request.constraint = grammar_.compile(*request.rules, job->requester);
    request.rules.reset();
    submit(job);
}

void Dispatcher::submit(const SharedJob& job) {
    job->requester.check_present();
    job->reservation = {};  // The reply counts it from here on.
    job->call.request.requester = job->requester;
    start_reply({model_, metrics_, writers_, job->client, stream_interval_}, std::move(job->call),
                job->exchange, job->arrival);
}

void Dispatcher::stop() {
    for (WorkerPool* pool :
         {&reporters_, &readers_, &bulk_readers_, &compilers_, &slow_compilers_, &writers_}) {
        pool->stop();
    }
    budget_->on_shortage({});
}

}  // namespace halfbyte
