#include "server/http/http.h"

#include <boost/asio/post.hpp>

#include <set>
#include <thread>
#include <utility>

#include "base/log.h"
#include "server/http/connection.h"

namespace halfbyte {
namespace {

using boost::asio::ip::tcp;
using Acceptor = boost::asio::basic_socket_acceptor<tcp, IoExecutor>;
using SharedConnection = std::shared_ptr<HttpConnection>;

constexpr std::chrono::milliseconds kAcceptRetry{100};
constexpr std::chrono::minutes kAcceptWarningInterval{1};

/// Past the limit, this many more are taken, for probes and to tell other clients why not.
constexpr std::size_t kSurplusConnections = 64;

void after(IoTimer& timer, std::chrono::milliseconds delay, std::function<void()> action) {
    timer.expires_after(delay);
    timer.async_wait([action = std::move(action)](boost::system::error_code cancelled) {
        if (!cancelled) {
            action();
        }
    });
}

}  // namespace

class HttpServer::Impl {
public:
    Impl(const std::string& host, int port, const Limits& limits, HttpHandlers handlers,
         std::shared_ptr<MemoryBudget> budget)
        : shared_{limits, std::move(handlers), std::move(budget),
                  std::bind_front(&Impl::forget, this)} {
        listen(host, port);
        accept();
        thread_ = std::thread([this] { io_.run(); });
    }

    const tcp::endpoint& address() const { return address_; }

    void stop(std::chrono::milliseconds grace) {
        if (thread_.joinable()) {
            boost::asio::post(io_, [this, grace] { wind_down(grace); });
            thread_.join();
        }
    }

private:
    void listen(const std::string& host, int port) {
        if (port < 0 || port > 65535) {
            fail("cannot listen on port {}: a port is from 0 to 65535", port);
        }
        try {
            const tcp::endpoint wanted =
                *tcp::resolver(io_)
                     .resolve(host, std::to_string(port), tcp::resolver::passive)
                     .begin();
            acceptor_.open(wanted.protocol());
            acceptor_.set_option(Acceptor::reuse_address(true));
            acceptor_.bind(wanted);
            acceptor_.listen();
            address_ = acceptor_.local_endpoint();
        } catch (const boost::system::system_error& error) {
            fail("cannot listen on {} port {}: {}", host, port, error.code().message());
        }
    }

    void accept() {
        if (!acceptor_.is_open()) {
            return;
        }
        if (connections_.size() >= shared_.limits.connections + kSurplusConnections) {
            accept_later();
            return;
        }
        acceptor_.async_accept([this](boost::system::error_code error, IoSocket socket) {
            if (!acceptor_.is_open()) {
                return;
            }
            if (error) {
                cannot_accept(error);
            } else {
                open(std::move(socket));
                accept();
            }
        });
    }

    /// Meanwhile new clients wait in the kernel's backlog.
    void accept_later() {
        close_longest_resting();
        after(retry_timer_, kAcceptRetry, [this] { accept(); });
    }

    /// Most likely it is out of descriptors.
    void cannot_accept(const boost::system::error_code& error) {
        if (IoClock::now() >= next_warning_) {
            log_warning("Cannot accept a connection: {}", error.message());
            next_warning_ = IoClock::now() + kAcceptWarningInterval;
        }
        if (close_longest_resting()) {
            accept();
        } else {
            accept_later();
        }
    }

    void open(IoSocket socket) {
        const auto is_full = [this] { return connections_.size() >= shared_.limits.connections; };
        while (is_full() && close_longest_resting()) {
        }
        const bool surplus = is_full();
        const auto connection =
            std::make_shared<HttpConnection>(std::move(socket), shared_, surplus);
        connections_.insert(connection);
        connection->start();
    }

    bool close_longest_resting() {
        HttpConnection* longest = shared_.index.longest_resting();
        if (longest != nullptr) {
            longest->close();
        }
        return longest != nullptr;
    }

    void forget(const SharedConnection& connection) {
        connections_.erase(connection);
        if (awaited_.erase(connection) > 0 && awaited_.empty()) {
            close_all();
        }
    }

    void wind_down(std::chrono::milliseconds grace) {
        shared_.stopping = true;
        // Over a copy, since closing one removes it.
        for (const SharedConnection& connection : std::set(connections_)) {
            if (connection->is_answering()) {
                connection->close_after_answer();
                awaited_.insert(connection);
            } else if (connection->is_resting()) {
                connection->close();
            }
        }
        after(grace_timer_, awaited_.empty() ? std::chrono::milliseconds() : grace,
              [this] { close_all(); });
    }

    void close_all() {
        acceptor_.close();
        retry_timer_.cancel();
        grace_timer_.cancel();
        awaited_.clear();
        for (const SharedConnection& connection : std::exchange(connections_, {})) {
            connection->close();
        }
    }

    boost::asio::io_context io_{1};
    HttpConnection::Shared shared_;
    Acceptor acceptor_{io_.get_executor()};
    tcp::endpoint address_;
    IoTimer retry_timer_{io_.get_executor()};
    IoTimer grace_timer_{io_.get_executor()};
    IoClock::time_point next_warning_;
    std::set<SharedConnection> connections_;
    std::set<SharedConnection> awaited_;  // were being answered when the server was told to stop
    std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, int port, const Limits& limits,
                       HttpHandlers handlers, std::shared_ptr<MemoryBudget> budget)
    : impl_(std::make_unique<Impl>(host, port, limits, std::move(handlers), std::move(budget))) {}

HttpServer::~HttpServer() {
    stop({});
}

int HttpServer::port() const {
    return impl_->address().port();
}

bool HttpServer::is_on_loopback() const {
    return impl_->address().address().is_loopback();
}

void HttpServer::stop(std::chrono::milliseconds grace) {
    impl_->stop(grace);
}

}  // namespace halfbyte
