#include "server/origins.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr std::string_view kAfterScheme = "://";

bool is_listed(std::string_view name, const std::vector<std::string>& list) {
    return std::ranges::any_of(list, [&](const auto& item) { return item == "*" || item == name; });
}

bool is_address(const std::string& name) {
    in6_addr ignored{};
    return inet_pton(AF_INET, name.c_str(), &ignored) == 1 ||
           inet_pton(AF_INET6, name.c_str(), &ignored) == 1;
}

std::string_view authority_of(std::string_view origin) {
    const std::size_t scheme = origin.find(kAfterScheme);
    return scheme == std::string_view::npos ? "" : origin.substr(scheme + kAfterScheme.size());
}

/// A link to the server's page, in a window of its own.
bool opens_the_page(const HttpRequest& request) {
    return request.method == "GET" && request.path == "/" &&
           request.header("sec-fetch-dest") == "document";
}

bool is_from_another_origin(const HttpRequest& request) {
    // This holds behind a proxy that rewrites Host too.
    if (const std::string_view site = request.header("sec-fetch-site"); !site.empty()) {
        return !is_among(site, {"same-origin", "none"}) && !opens_the_page(request);
    }
    const std::string_view origin = request.header("origin");
    return !origin.empty() && (authority_of(origin).empty() ||
                               authority_of(origin) != ascii_lower_case(request.header("host")));
}

/// Over plain HTTP to anything but localhost, a browser does not say where a GET comes from.
bool is_untraceable_get(const HttpRequest& request) {
    return request.method == "GET" && request.header("user-agent").starts_with("Mozilla/") &&
           request.header("sec-fetch-site").empty() && request.header("origin").empty();
}

}  // namespace

std::string parse_origin(std::string_view text) {
    std::string origin =
        ascii_lower_case(text.ends_with('/') ? text.substr(0, text.size() - 1) : text);
    const std::string_view authority = authority_of(origin);
    if (origin != "*" && (authority.empty() || origin.starts_with(kAfterScheme) ||
                          authority.find_first_of("/?#@* ") != std::string_view::npos)) {
        fail("must be * or origins such as https://example.com:8443, but has '{}'", text);
    }
    if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
        (origin.starts_with("https:") && origin.ends_with(":443"))) {
        origin.erase(origin.rfind(':'));
    }
    return origin;
}

std::string host_name(std::string_view authority) {
    return ascii_lower_case(authority.starts_with('[')
                                ? authority.substr(1, authority.find(']') - 1)
                                : authority.substr(0, authority.find(':')));
}

void check_host(const HttpRequest& request, const OriginRules& rules) {
    const std::string name = host_name(request.header("host"));
    if (!name.empty() && name != "localhost" && !name.ends_with(".localhost") &&
        !is_address(name) && !is_listed(name, rules.hosts)) {
        throw ApiError(403,
                       fmt::format("This server does not answer to the name '{:.200}'. If a proxy "
                                   "passes that name on, add it to --allowed-hosts.",
                                   name),
                       "", "host_not_allowed");
    }
}

void check_origin(const HttpRequest& request, bool get_acts, const OriginRules& rules) {
    if (is_listed(request.header("origin"), rules.origins)) {
        return;
    }
    if (is_from_another_origin(request)) {
        throw ApiError(403,
                       "A page of another origin may use this server only if --allowed-origins "
                       "names it.",
                       "", "origin_not_allowed");
    }
    if (get_acts && is_untraceable_get(request)) {
        throw ApiError(403,
                       "A GET of this route has effects, and this browser does not say which page "
                       "sent it. Use POST to flush, or /health to probe.",
                       "", "origin_not_allowed");
    }
}

bool is_preflight(const HttpRequest& request) {
    return request.method == "OPTIONS" && !request.header("origin").empty() &&
           !request.header("access-control-request-method").empty();
}

HttpHeaders cors_headers(const HttpRequest& request, const OriginRules& rules) {
    if (rules.origins.empty()) {
        return {};
    }
    HttpHeaders headers = {{"Vary", "Origin"}};
    const std::string_view origin = request.header("origin");
    if (origin.empty() || !is_listed(origin, rules.origins)) {
        return headers;
    }

    headers.emplace_back("Access-Control-Allow-Origin", origin);
    if (is_preflight(request)) {
        headers.emplace_back("Access-Control-Allow-Methods", "GET, POST");
        headers.emplace_back("Access-Control-Allow-Headers",
                             request.header("access-control-request-headers"));
        headers.emplace_back("Access-Control-Allow-Private-Network", "true");
        headers.emplace_back("Access-Control-Max-Age", "600");
    } else {
        headers.emplace_back("Access-Control-Expose-Headers", "Retry-After");
    }
    return headers;
}

}  // namespace halfbyte
