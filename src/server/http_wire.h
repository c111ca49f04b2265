#pragma once

// HTTP/1.1 as bytes, with no socket or clock.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "server/http.h"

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

    /// Reads as far as the end of one request. Throws ApiError for bad HTTP, or past a limit.
    void parse();

    bool has_begun() const;
    bool has_head() const;
    bool is_complete() const;

    /// As much as has been parsed. HEAD is given as GET.
    const HttpRequest& request() const;

    /// Of a complete request.
    Framing framing() const;

    /// Moves on to the next request.
    HttpRequest take();

    /// Forgets the input too.
    void clear();

    /// About how much memory the request and the unparsed input take.
    std::size_t held_bytes() const;

private:
    struct State;

    const Limits& limits_;
    std::unique_ptr<State> state_;
};

/// The status line and the headers, through the blank line.
std::string format_head(const HttpResponse& response, bool keep_alive);

}  // namespace halfbyte
