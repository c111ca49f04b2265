#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "base/memory_budget.h"
#include "runtime/served_model.h"
#include "server/api_key.h"
#include "server/http/http.h"
#include "server/origins.h"
#include "server/request_limits.h"

namespace halfbyte {

class Dispatcher;

struct ServerOptions {
    std::string host = "127.0.0.1";
    int port = 30000;         // 0 takes any free port
    int stream_interval = 1;  // tokens in a chunk
    Limits limits;
    ApiKeys keys;
    OriginRules allowed;
};

/// The memory for requests that suits a model whose running requests can have so many tokens.
std::size_t default_budget(std::size_t tokens_at_once, std::size_t available_bytes);

/// The HTTP API, served on threads of its own.
class Server {
public:
    /// Listens at once, so that a taken port is reported before a long load, and answers 503 until
    /// it has a model. Throws Error if it cannot listen.
    explicit Server(const ServerOptions& options);
    ~Server();

    /// Call once, and `stop` the server before the model's parts are destroyed.
    void serve(ServedModel model);

    /// Gives open requests `grace` to finish, answering new ones with 503, and cancels the rest.
    /// After it the model is no longer used. The destructor calls it too.
    void stop(std::chrono::milliseconds grace = {});

    /// It starts with `Limits::buffered_bytes`.
    MemoryBudget& budget() { return *budget_; }

    int port() const { return http_.port(); }
    bool is_on_loopback() const { return http_.is_on_loopback(); }

    /// Such as "http://127.0.0.1:30000" or "http://[::1]:30000".
    std::string url() const;

private:
    enum class Phase { loading, serving, stopping };

    /// The guards, which need only the request's head. Returns its tenant, or throws.
    std::string admit(const HttpRequest& request) const;
    void check_serving() const;

    // As in `HttpHandlers`
    std::string tenant_of(const HttpRequest& request) const;
    void screen(const HttpRequest& request) const;
    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange);

    ServerOptions options_;
    std::shared_ptr<MemoryBudget> budget_;
    std::unique_ptr<Dispatcher> dispatcher_;
    std::atomic<Phase> phase_ = Phase::loading;
    std::atomic<bool> checks_host_ = true;
    HttpServer http_;
};

}  // namespace halfbyte
