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
    std::string peer;      // the client's address
    bool surplus = false;  // its connection is one too many, and closes after the answer

    /// While this lives, and until the answer ends, the body counts towards
    /// `Limits::buffered_bytes`.
    std::shared_ptr<void> allowance;

    /// Empty if it is absent.
    std::string_view header(const std::string& name) const {
        const auto found = headers.find(name);
        return found == headers.end() ? std::string_view() : found->second;
    }
};

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
    int status = 200;
    std::string body;
    std::string content_type = "application/json";
    HttpHeaders headers;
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

/// All run on the one thread that does the I/O, so they must be quick.
struct HttpHandlers {
    std::function<void(HttpRequest, const std::shared_ptr<Exchange>&)> request;

    /// Words a refusal. The path is empty if it has not been read.
    std::function<HttpResponse(std::string_view path, const ApiError&)> error;

    /// Sees a request whose body is still to come, and may throw an ApiError to be spared it.
    std::function<void(const HttpRequest&)> screen = [](const HttpRequest&) {};

    /// For the answer to this request, whatever that is.
    std::function<HttpHeaders(const HttpRequest&)> headers = [](const HttpRequest&) {
        return HttpHeaders();
    };
};

/// HTTP/1.1 with keep-alive. It must outlive every Exchange that it hands out.
class HttpServer {
public:
    /// Listens and serves at once. Throws Error if it cannot.
    HttpServer(const std::string& host, int port, const Limits& limits, HttpHandlers handlers);
    ~HttpServer();

    int port() const;
    bool is_on_loopback() const;

    /// Returns when the answers now under way are complete, or after `grace`, with every connection
    /// closed. Until then it still takes requests, one to a connection.
    void stop(std::chrono::milliseconds grace);

private:
    class Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace halfbyte
