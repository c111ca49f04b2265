#include "server/server.h"

#include <sys/resource.h>

#include <functional>
#include <utility>

#include "base/strings.h"
#include "server/dispatcher.h"
#include "server/page/page.h"
#include "server/routes.h"

namespace halfbyte {
namespace {

/// The usual soft limit of 1024 would run out before the queue fills.
void allow_many_connections() {
    rlimit files{};
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/// Takes the brackets off an IPv6 address, and lets clients use the host's name.
ServerOptions with_plain_host(ServerOptions options) {
    std::string& host = options.host;
    if (host.starts_with('[') && host.ends_with(']')) {
        host = host.substr(1, host.size() - 2);
    }
    options.allowed.hosts.push_back(ascii_lower_case(host));
    return options;
}

}  // namespace

std::size_t default_budget(std::size_t tokens_at_once, std::size_t available_bytes) {
    constexpr std::size_t kBytesPerToken = 48;
    constexpr std::size_t kPartsOfMemory = 4;
    return std::max(Limits().buffered_bytes,
                    std::min(tokens_at_once * kBytesPerToken, available_bytes / kPartsOfMemory));
}

Server::Server(const ServerOptions& options)
    : options_(with_plain_host(options)),
      budget_(std::make_shared<MemoryBudget>(options.limits.buffered_bytes,
                                             options.keys.tenants.size() > 1)),
      http_(options_.host, options.port, options.limits,
            {.request = std::bind_front(&Server::handle, this),
             .error = error_response_for,
             .screen = std::bind_front(&Server::screen, this),
             .headers =
                 [this](const HttpRequest& request) {
                     return cors_headers(request, options_.allowed);
                 },
             .tenant = std::bind_front(&Server::tenant_of, this)},
            budget_) {
    allow_many_connections();
    // Other machines may know the server by any name.
    checks_host_ = http_.is_on_loopback() || !options.allowed.hosts.empty();
}

Server::~Server() {
    stop();
}

void Server::serve(ServedModel model) {
    ensure(!dispatcher_, "a server is given one model");
    dispatcher_ = std::make_unique<Dispatcher>(std::move(model), options_, budget_);
    phase_ = Phase::serving;
}

void Server::stop(std::chrono::milliseconds grace) {
    phase_ = Phase::stopping;
    http_.stop(grace);
    if (dispatcher_) {
        dispatcher_->stop();
    }
}

std::string Server::url() const {
    const std::string& host = options_.host;
    const bool ipv6 = host.find(':') != std::string::npos;
    return fmt::format("http://{}:{}", ipv6 ? "[" + host + "]" : host, http_.port());
}

std::string Server::admit(const HttpRequest& request) const {
    const Route* route = look_up_route(request.path);
    if (checks_host_) {
        check_host(request, options_.allowed);
    }
    check_origin(request, route != nullptr && route->get_acts(), options_.allowed);

    const Access usual = route != nullptr ? route->access : Access::tenant;
    const Access access = is_preflight(request) || request.path == kPagePath ? Access::open : usual;
    std::string tenant = authorize(request, access, options_.keys);
    if (request.surplus && access != Access::open) {
        throw ApiError(
            429,
            fmt::format("The server is at its limit of {} connections (--max-connections).",
                        options_.limits.connections),
            "", "server_busy");
    }
    return tenant;
}

std::string Server::tenant_of(const HttpRequest& request) const {
    try {
        return authorize(request, Access::tenant, options_.keys);
    } catch (const ApiError&) {
        return "";
    }
}

void Server::check_serving() const {
    if (const Phase phase = phase_; phase != Phase::serving) {
        throw ApiError(503, phase == Phase::loading ? "The model is still loading."
                                                    : "The server is stopping.");
    }
}

void Server::screen(const HttpRequest& request) const {
    try {
        admit(request);
        // No open route takes a body, and a stranger's would use up the tenants' buffers.
        const std::string tenant = authorize(request, Access::tenant, options_.keys);
        check_serving();
        dispatcher_->screen(request, tenant);
    } catch (const std::exception&) {
        throw current_api_error();
    }
}

void Server::handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
    const std::string path = request.path;
    try {
        std::string tenant = admit(request);
        if (is_preflight(request)) {
            exchange->respond({.content_type = "text/plain"});
        } else if (path == kPagePath && request.method == "GET") {
            exchange->respond(page_response());
        } else if (path == kLivenessPath && phase_ != Phase::serving) {
            exchange->respond({.body = phase_ == Phase::loading ? R"({"status":"loading"})"
                                                                : R"({"status":"stopping"})"});
        } else {
            check_serving();
            dispatcher_->handle(std::move(request), std::move(tenant), exchange);
        }
    } catch (const std::exception&) {
        exchange->respond(error_response_for(path, current_api_error()));
    }
}

}  // namespace halfbyte
