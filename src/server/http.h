#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/api_error.h"
#include "server/request_limits.h"

namespace halfbyte {

struct HttpRequest {
    std::string method;
    std::string path;                            // percent-decoded, without the query
    std::map<std::string, std::string> headers;  // names in lower case
    std::string body;
    std::chrono::steady_clock::time_point arrival;
};

struct HttpResponse {
    int status = 200;
    std::string body;
    std::string content_type = "application/json";
    std::vector<std::pair<std::string, std::string>> headers;
};

/// The way back to the client of one request: either `respond`, or `begin_stream`, any number of
/// `write`s and `end_stream`. No method blocks, any thread may call them, and once the exchange
/// has ended they do nothing.
class Exchange {
public:
    virtual ~Exchange() = default;

    virtual void respond(HttpResponse response) = 0;

    /// Sends the head of a 200 response of server-sent events. A long silence gets a comment.
    virtual void begin_stream() = 0;
    virtual void write(std::string events) = 0;
    virtual void end_stream() = 0;

    /// Keeps `owner` alive until the exchange ends: the answer is complete, or the client has left.
    virtual void keep_until_end(std::shared_ptr<void> owner) = 0;
    virtual bool ended() const = 0;
};

/// Both run on the one thread that does all the I/O, so they must be quick.
struct HttpHandlers {
    std::function<void(HttpRequest, const std::shared_ptr<Exchange>&)> request;

    /// Words the refusal of bad HTTP. The path is empty if it has not been read.
    std::function<HttpResponse(std::string_view path, const ApiError&)> error;
};

/// HTTP/1.1 with keep-alive. It must outlive every Exchange that it hands out.
class HttpServer {
public:
    /// Listens and serves at once. Throws Error if it cannot.
    HttpServer(const std::string& host, int port, const Limits& limits, HttpHandlers handlers);
    ~HttpServer();

    int port() const;

    /// Stops listening, and returns when every exchange has ended, by force after `grace`.
    void stop(std::chrono::milliseconds grace);

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace halfbyte
