#include "server/server.h"

#include <sys/resource.h>

#include <atomic>
#include <optional>
#include <utility>

#include "server/api_key.h"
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

std::string without_brackets(const std::string& host) {
    return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace

class Server::Impl {
public:
    explicit Impl(const ServerOptions& options)
        : host_(without_brackets(options.host)),
          options_(options),
          http_(host_, options.port, options.limits,
                {.request = std::bind_front(&Impl::handle, this), .error = error_response_for}) {
        allow_many_connections();
    }

    void serve(ServedModel model) {
        ensure(!routes_, "a server is given one model");
        routes_.emplace(std::move(model), options_);
        ready_ = true;
    }

    void stop(std::chrono::milliseconds grace) {
        http_.stop(grace);
        if (ready_) {
            routes_->stop();
        }
    }

    int port() const { return http_.port(); }

    std::string url() const {
        const bool ipv6 = host_.find(':') != std::string::npos;
        return fmt::format("http://{}:{}", ipv6 ? "[" + host_ + "]" : host_, port());
    }

private:
    void handle(HttpRequest request, const std::shared_ptr<Exchange>& exchange) {
        const std::string path = request.path;
        try {
            // It asks for the key itself, and waits for the model.
            if (path == "/" && request.method == "GET") {
                exchange->respond(page_response());
                return;
            }
            if (!options_.api_key.empty() && !is_probe(path)) {
                check_api_key(request, options_.api_key);
            }
            if (ready_) {
                routes_->handle(std::move(request), exchange);
            } else if (path == kLivenessPath) {
                exchange->respond({.body = R"({"status":"loading"})"});
            } else {
                throw ApiError(503, "The model is still loading.");
            }
        } catch (const std::exception&) {
            exchange->respond(error_response_for(path, current_api_error()));
        }
    }

    std::string host_;
    ServerOptions options_;
    std::optional<Routes> routes_;
    std::atomic<bool> ready_ = false;
    HttpServer http_;
};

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

int Server::port() const {
    return impl_->port();
}

std::string Server::url() const {
    return impl_->url();
}

}  // namespace halfbyte
