#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/memory_budget.h"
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

    /// For the body and the headers. Whoever frees the body ends it.
    Reservation reservation;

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

/// The way back to the client of one request: either `respond`, or one of the two beginnings, any
/// number of `write`s and `end_stream`. No method blocks, any thread may call them, and once the
/// exchange has ended they do nothing.
class Exchange {
public:
    virtual ~Exchange() = default;

    virtual void respond(HttpResponse response) = 0;

    /// Sends the head of a 200 response of server-sent events. A long silence gets a comment.
    virtual void begin_stream() = 0;

    /// Sends the head of a 200 response of JSON whose length is not known yet.
    virtual void begin_body() = 0;

    /// A client who is too far behind already is dropped instead.
    virtual void write(std::string bytes) = 0;
    virtual void end_stream() = 0;

    /// Closes the connection, so that a part of an answer cannot pass for all of it.
    virtual void cut() = 0;

    /// Whether the client has yet to make room for something that was written.
    virtual bool lags() const = 0;

    /// Calls `resume`, which must be quick, once all that was written has been sent. A writer who
    /// waits for that is never too far ahead.
    virtual void when_drained(std::function<void()> resume) = 0;

    /// Unsent bytes come out of the budget, and a client is dropped if that has run out. Up to the
    /// size of `room`, this one's are provided for.
    virtual void provide(Reservation room) = 0;

    /// Keeps `owner` alive until the exchange ends: the answer is complete, or the client has left.
    /// It is released on the I/O thread.
    virtual void keep_until_end(std::shared_ptr<void> owner) = 0;

    /// Signalled when the exchange ends.
    virtual std::stop_token ending() const = 0;
    bool ended() const { return ending().stop_requested(); }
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

    /// Whose memory and connection a request uses, from its head. Empty for a stranger.
    std::function<std::string(const HttpRequest&)> tenant = [](const HttpRequest&) {
        return std::string();
    };
};

/// HTTP/1.1 with keep-alive. It must outlive every Exchange that it hands out.
class HttpServer {
public:
    /// Listens and serves at once. Throws Error if it cannot. What arrives, and what waits to be
    /// sent, is reserved from `budget`.
    HttpServer(const std::string& host, int port, const Limits& limits, HttpHandlers handlers,
               std::shared_ptr<MemoryBudget> budget = nullptr);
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
