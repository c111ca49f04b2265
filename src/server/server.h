#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "server/request_limits.h"
#include "server/served_model.h"

namespace halfbyte {

struct ServerOptions {
    std::string host = "127.0.0.1";
    int port = 30000;         // 0 takes any free port
    std::string api_key;      // empty for none
    int stream_interval = 1;  // tokens in a chunk
    Limits limits;
};

/// The HTTP API, served on threads of its own.
class Server {
public:
    /// Listens at once, so that a taken port is reported before a long load, and answers 503 until
    /// it has a model. Throws Error if it cannot listen.
    explicit Server(const ServerOptions& options);
    ~Server();

    /// Call once, and `stop` the server before the model's parts are destroyed.
    void serve(ServedModel model);

    /// Stops listening, gives open requests `grace` to finish and cancels the rest. After it the
    /// model is no longer used. The destructor calls it too.
    void stop(std::chrono::milliseconds grace = {});

    int port() const;

    /// Such as "http://127.0.0.1:30000" or "http://[::1]:30000".
    std::string url() const;

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace halfbyte
