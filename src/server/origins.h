#pragma once

// Keeps the pages of other sites from driving the server through a visitor's browser.

#include <string>
#include <string_view>
#include <vector>

#include "server/http/http.h"

namespace halfbyte {

/// In either list, "*" stands for all.
struct OriginRules {
    std::vector<std::string> origins;  // from `parse_origin`
    std::vector<std::string> hosts;    // from `host_name`
};

/// As a browser writes it, such as "https://example.com". Throws Error for what is not an origin.
std::string parse_origin(std::string_view text);

/// In lower case, and without a port or brackets.
std::string host_name(std::string_view authority);

/// Throws a 403 unless Host is an address, localhost or allowed. A site that points its own name
/// at this machine counts as the server's origin, and only that name gives it away.
void check_host(const HttpRequest& request, const OriginRules& rules);

/// Throws a 403 for a request of a page whose origin is neither the server's nor allowed.
/// `get_acts` says that a GET of this path changes something.
void check_origin(const HttpRequest& request, bool get_acts, const OriginRules& rules);

/// A browser's question whether it may send a request. It carries no key.
bool is_preflight(const HttpRequest& request);

/// What lets an allowed page send the request and read its answer.
HttpHeaders cors_headers(const HttpRequest& request, const OriginRules& rules);

}  // namespace halfbyte
