#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "base/worker_pool.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/reply.h"
#include "server/server.h"
#include "text/grammar/output_rules.h"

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
    Routes(ServedModel model, const ServerOptions& options, std::shared_ptr<MemoryBudget> budget);
    Routes(const Routes&) = delete;
    Routes& operator=(const Routes&) = delete;
    ~Routes();

    /// Throws if the request is sure to be refused, whatever its body.
    void screen(const HttpRequest& request, const std::string& tenant) const;

    /// Quick: whatever takes time moves to another thread. It answers, or throws.
    void handle(HttpRequest request, std::string tenant, const std::shared_ptr<Exchange>& exchange);

    /// Waits for the work in hand, and takes no more.
    void stop();

private:
    struct Visit;
    using SharedVisit = std::shared_ptr<Visit>;
    using Stage = void (Routes::*)(const SharedVisit&);

    /// Unless the client has left by then. What the stage throws is the answer.
    void run_on(WorkerPool& pool, const SharedVisit& visit, Stage stage);

    // The stages of a request. Each answers it or passes it on.
    void report(const SharedVisit& visit);
    void read_quickly(const SharedVisit& visit);
    void read(const SharedVisit& visit);
    void compile_quickly(const SharedVisit& visit);
    void compile(const SharedVisit& visit);
    void submit(const SharedVisit& visit);

    ServedModel model_;
    Limits limits_;
    std::shared_ptr<MemoryBudget> budget_;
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
    WorkerPool reporters_;
};

}  // namespace halfbyte
