#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "grammar/output_rules.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/reply.h"
#include "server/server.h"
#include "server/worker_pool.h"

namespace halfbyte {

/// As /health, but well while the model loads, and while the server stops.
inline constexpr std::string_view kLivenessPath = "/livez";

/// The page holds no data. It asks for the key itself, and waits for the model.
inline constexpr std::string_view kPagePath = "/";

/// What the guards must know of a route.
struct RouteTraits {
    Access access = Access::tenant;
    bool get_acts = false;  // a GET of it changes something
};

/// A path that is no route has the defaults.
RouteTraits traits_of(std::string_view path);

/// In the shape of the API that `path` belongs to.
HttpResponse error_response_for(std::string_view path, const ApiError& error);

/// Answers every request for one model.
class Routes {
public:
    Routes(ServedModel model, const ServerOptions& options);

    /// Throws if the request is sure to be refused, whatever its body.
    void screen(const HttpRequest& request) const;

    /// Quick: whatever takes time moves to another thread. It answers, or throws.
    void handle(HttpRequest request, std::string tenant, const std::shared_ptr<Exchange>& exchange);

    /// Waits for the work in hand, and takes no more.
    void stop();

private:
    /// A request, and the way back to its client.
    struct Visit {
        HttpRequest request;
        std::string tenant;
        std::shared_ptr<Exchange> exchange;

        /// Who takes turns with others in the pools.
        std::string client() const { return tenant + " at " + request.peer; }
    };
    using SharedVisit = std::shared_ptr<const Visit>;

    /// Unless the client has left by then. What `work` throws is the answer.
    static void run_on(WorkerPool& pool, const SharedVisit& visit, std::function<void()> work);

    WorkerPool& readers_for(const HttpRequest& request);

    /// Compiles the call's grammar first, if it has one.
    void start(Call call, const SharedVisit& visit);
    void submit(Call call, const Visit& visit);

    ServedModel model_;
    Limits limits_;
    int stream_interval_;
    std::int64_t created_;
    Metrics metrics_;
    GrammarCompiler grammar_;

    // Apart, so that slow work holds up only its like.
    WorkerPool writers_;
    WorkerPool slow_compilers_;
    WorkerPool compilers_;
    WorkerPool bulk_readers_;
    WorkerPool readers_;
};

}  // namespace halfbyte
