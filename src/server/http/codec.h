#pragma once

// HTTP/1.1 as bytes, with no socket or clock.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/byte_queue.h"
#include "server/http/http.h"

namespace halfbyte {

/// How a request wants its answer.
struct Framing {
    bool keep_alive = false;
    bool chunked = false;  // HTTP/1.0 ends a stream by closing instead
    bool head_only = false;
};

/// As much of a request as has been parsed.
struct IncomingRequest {
    HttpRequest request;  // less its body. HEAD is given as GET
    ByteQueue body;
    Framing framing;
    std::size_t head_text_bytes = 0;
    bool has_head = false;
    bool is_complete = false;
};

/// Reads the requests of one connection, one after another.
class RequestReader {
public:
    explicit RequestReader(const Limits& limits);
    ~RequestReader();

    void add(std::string_view bytes) { backlog_.add(std::string(bytes)); }

    /// Reads on by at most one `add`, or to the end of a request. Throws ApiError for bad HTTP, or
    /// past a limit.
    void parse();

    /// Whether there is input that `parse` has not come to.
    bool has_backlog() const { return paused_ || !backlog_.empty(); }
    std::size_t unparsed_bytes() const;
    bool has_begun() const;

    IncomingRequest& current() { return *current_; }

    /// Moves on to the next request.
    void next();

    /// Forgets the input too.
    void clear();

    /// The memory that the request's head takes, and that all it holds takes.
    std::size_t head_bytes() const;
    std::size_t held_bytes() const;

private:
    struct State;  // Beast's part, which is slow to compile

    const Limits& limits_;
    ByteQueue backlog_;
    bool paused_ = false;                     // the last turn ended before the input did
    std::optional<IncomingRequest> current_;  // never empty, but made anew for each request
    std::unique_ptr<State> state_;
};

/// The status line and the headers, through the blank line.
std::string format_head(const HttpResponse& response, bool keep_alive);

}  // namespace halfbyte
