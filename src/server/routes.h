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

/// As /health, but well while the model loads.
inline constexpr std::string_view kLivenessPath = "/livez";

/// Probes need no key.
bool is_probe(std::string_view path);

/// In the shape of the API that `path` belongs to.
HttpResponse error_response_for(std::string_view path, const ApiError& error);

/// Answers every request for one model.
class Routes {
public:
    Routes(ServedModel model, const ServerOptions& options);

    /// Quick: whatever takes time moves to another thread. It answers, or throws.
    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange);

    /// Waits for the work in hand, and takes no more.
    void stop();

private:
    /// A request, and the way back to its client.
    struct Visit {
        HttpRequest request;
        std::shared_ptr<Exchange> exchange;
    };
    using SharedVisit = std::shared_ptr<const Visit>;

    /// Unless the client has left by then. What `work` throws is the answer.
    static void run_on(WorkerPool& pool, const SharedVisit& visit, std::function<void()> work);

    void start(Call call, const SharedVisit& visit);

    ServedModel model_;
    Limits limits_;
    int stream_interval_;
    std::int64_t created_;
    Metrics metrics_;
    GrammarCompiler grammar_;

    // Apart, so that long prompts being read cannot hold up the streams being written, and a slow
    // grammar holds up neither.
    WorkerPool writers_;
    WorkerPool compilers_;
    WorkerPool readers_;
};

}  // namespace halfbyte
