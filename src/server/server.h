#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "base/memory_budget.h"
#include "runtime/served_model.h"
#include "server/api_key.h"
#include "server/origins.h"
#include "server/request_limits.h"

namespace halfbyte {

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
    MemoryBudget& budget();

    int port() const;
    bool is_on_loopback() const;

    /// Such as "http://127.0.0.1:30000" or "http://[::1]:30000".
    std::string url() const;

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace halfbyte
