#include "server/server.h"

#include <sys/resource.h>

#include <atomic>
#include <optional>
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

class Server::Impl {
public:
    explicit Impl(const ServerOptions& options)
        : options_(with_plain_host(options)),
          budget_(std::make_shared<MemoryBudget>(options.limits.buffered_bytes,
                                                 options.keys.tenants.size() > 1)),
          http_(options_.host, options.port, options.limits,
                {.request = std::bind_front(&Impl::handle, this),
                 .error = error_response_for,
                 .screen = std::bind_front(&Impl::screen, this),
                 .headers =
                     [this](const HttpRequest& request) {
                         return cors_headers(request, options_.allowed);
                     },
                 .tenant = std::bind_front(&Impl::tenant_of, this)},
                budget_) {
        allow_many_connections();
        // Other machines may know the server by any name.
        checks_host_ = http_.is_on_loopback() || !options.allowed.hosts.empty();
    }

    void serve(ServedModel model) {
        ensure(!dispatcher_, "a server is given one model");
        dispatcher_.emplace(std::move(model), options_, budget_);
        phase_ = Phase::serving;
    }

    void stop(std::chrono::milliseconds grace) {
        phase_ = Phase::stopping;
        http_.stop(grace);
        if (dispatcher_) {
            dispatcher_->stop();
        }
    }

    MemoryBudget& budget() { return *budget_; }
    const HttpServer& http() const { return http_; }

    std::string url() const {
        const std::string& host = options_.host;
        const bool ipv6 = host.find(':') != std::string::npos;
        return fmt::format("http://{}:{}", ipv6 ? "[" + host + "]" : host, http_.port());
    }

private:
    enum class Phase { loading, serving, stopping };

    /// The guards, which need only the request's head. Returns its tenant, or throws.
    std::string admit(const HttpRequest& request) const {
        const RouteTraits route = traits_of(request.path);
        if (checks_host_) {
            check_host(request, options_.allowed);
        }
        check_origin(request, route.get_acts, options_.allowed);

        const Access access = is_preflight(request) ? Access::open : route.access;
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

    std::string tenant_of(const HttpRequest& request) const {
        try {
            return authorize(request, Access::tenant, options_.keys);
        } catch (const ApiError&) {
            return "";
        }
    }

    void check_serving() const {
        if (const Phase phase = phase_; phase != Phase::serving) {
            throw ApiError(503, phase == Phase::loading ? "The model is still loading."
                                                        : "The server is stopping.");
        }
    }

    void screen(const HttpRequest& request) const {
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

    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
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

    ServerOptions options_;
    std::shared_ptr<MemoryBudget> budget_;
    std::optional<Dispatcher> dispatcher_;
    std::atomic<Phase> phase_ = Phase::loading;
    std::atomic<bool> checks_host_ = true;
    HttpServer http_;
};

std::size_t default_budget(std::size_t tokens_at_once, std::size_t available_bytes) {
    constexpr std::size_t kBytesPerToken = 48;
    constexpr std::size_t kPartsOfMemory = 4;
    return std::max(Limits().buffered_bytes,
                    std::min(tokens_at_once * kBytesPerToken, available_bytes / kPartsOfMemory));
}

Server::Server(const ServerOptions& options) : impl_(std::make_unique<Impl>(options)) {}

Server::~Server() {
    stop();
}

void Server::serve(ServedModel model) {
    impl_->serve(std::move(model));
}

void Server::stop(std::chrono::milliseconds grace) {
    impl_->stop(grace);
}

MemoryBudget& Server::budget() {
    return impl_->budget();
}

int Server::port() const {
    return impl_->http().port();
}

bool Server::is_on_loopback() const {
    return impl_->http().is_on_loopback();
}

std::string Server::url() const {
    return impl_->url();
}

}  // namespace halfbyte
