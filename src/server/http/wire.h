#pragma once

// HTTP/1.1 as bytes, with no socket or clock.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "server/http/bytes.h"
#include "server/http/http.h"

namespace halfbyte {

/// How a request wants its answer.
struct Framing {
    bool keep_alive = false;
    bool chunked = false;  // HTTP/1.0 ends a stream by closing instead
    bool head_only = false;
};

/// Reads the requests of one connection, one after another.
class RequestReader {
public:
    explicit RequestReader(const Limits& limits);
    ~RequestReader();

    void add(std::string_view bytes);

    /// Reads on by at most one `add`, or to the end of a request. Throws ApiError for bad HTTP, or
    /// past a limit.
    void parse();

    /// Whether there is input that `parse` has not come to.
    bool has_backlog() const;
    std::size_t unparsed_bytes() const;

    bool has_begun() const;
    bool has_head() const;
    bool is_complete() const;

    /// As much as has been parsed, less the body. HEAD is given as GET.
    HttpRequest& request();
    ByteQueue& body();

    /// Of a complete request.
    Framing framing() const;

    /// Moves on to the next request.
    void next();

    /// Forgets the input too.
    void clear();

    /// The memory that the request's head takes, and that all it holds takes.
    std::size_t head_bytes() const;
    std::size_t held_bytes() const;

private:
    struct State;

    const Limits& limits_;
    std::unique_ptr<State> state_;
};

/// The status line and the headers, through the blank line.
std::string format_head(const HttpResponse& response, bool keep_alive);

}  // namespace halfbyte
