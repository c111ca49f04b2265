#include "server/http.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/log.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

// Naming the executor spares each operation Asio's type erasure, and the build its templates.
using IoExecutor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, IoExecutor>;
using Acceptor = asio::basic_socket_acceptor<tcp, IoExecutor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, IoExecutor>;

constexpr std::size_t kReadBytes = 16 << 10;
constexpr milliseconds kAcceptRetry{100};

std::string path_of(std::string_view target) {
    target = target.substr(0, target.find('?'));
    std::string path;
    while (!target.empty()) {
        unsigned char byte = 0;
        const bool escaped = target.size() >= 3 && target[0] == '%' &&
                             std::from_chars(&target[1], &target[2] + 1, byte, 16).ptr > &target[2];
        path += escaped ? static_cast<char>(byte) : target[0];
        target.remove_prefix(escaped ? 3 : 1);
    }
    return path;
}

class Connection;

/// What the connections of one server share. Only the I/O thread touches it.
struct Site {
    Limits limits;
    HttpHandlers handlers;
    std::set<std::shared_ptr<Connection>> connections;
    std::function<void()> on_last_close;
};

/// One client. A read is always pending, whatever the state, so that its leaving is seen at once.
class Connection : public std::enable_shared_from_this<Connection> {
public:
    Connection(Socket socket, Site& site)
        : socket_(std::move(socket)), timer_(socket_.get_executor()), site_(site) {}

    void start() {
        error_code ignored;
        std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
        enter(State::head, site_.limits.header_timeout);
        read();
    }

    void close_after_answer() {
        keep_alive_ = false;
        closing_ = true;
        if (state_ != State::answering && state_ != State::flushing) {
            close();
        }
    }

    void close() {
        if (std::exchange(state_, State::closed) == State::closed) {
            return;
        }
        error_code ignored;
        std::ignore = socket_.close(ignored);
        timer_.cancel();
        end_exchange();
        site_.connections.erase(shared_from_this());
        if (site_.connections.empty() && site_.on_last_close) {
            site_.on_last_close();
        }
    }

private:
    enum class State { idle, head, body, answering, flushing, lingering, closed };

    class Handle;

    void enter(State state, milliseconds timeout) {
        state_ = state;
        set_deadline(timeout);
    }

    void set_deadline(milliseconds timeout) {
        timer_.expires_after(timeout);
        timer_.async_wait([self = shared_from_this()](error_code error) {
            // The deadline may have moved while this call was already queued.
            if (!error && self->timer_.expiry() <= Clock::now()) {
                self->reach_deadline();
            }
        });
    }

    void reach_deadline() {
        if (state_ == State::answering && streaming_ && sending_.empty()) {
            write(": keep-alive\n\n");
        } else {
            close();
        }
    }

    void clear_deadline() { timer_.expires_at(Clock::time_point::max()); }

    // Reading requests

    void read() {
        socket_.async_read_some(asio::buffer(scratch_),
                                [self = shared_from_this()](error_code error, std::size_t bytes) {
                                    if (error) {
                                        self->close();
                                    } else {
                                        self->read_done(bytes);
                                    }
                                });
    }

    void read_done(std::size_t bytes) {
        if (state_ != State::lingering) {
            input_.commit(asio::buffer_copy(input_.prepare(bytes), asio::buffer(scratch_)));
            parse();
        }
        if (input_.size() > site_.limits.header_bytes + site_.limits.body_bytes) {
            close();
        }
        if (state_ != State::closed) {
            read();
        }
    }

    void parse() {
        if (state_ == State::idle && input_.size() > 0) {
            enter(State::head, site_.limits.header_timeout);
        }
        while ((state_ == State::head || state_ == State::body) && input_.size() > 0) {
            const error_code error = feed_parser();
            if (error == http::error::need_more) {
                return;
            }
            if (error) {
                refuse(explain(error));
            } else if (parser_->is_done()) {
                dispatch();
            } else if (state_ == State::head && parser_->is_header_done()) {
                await_body();
            }
        }
    }

    error_code feed_parser() {
        const Limits& limits = site_.limits;
        if (!parser_) {
            parser_.emplace();
            parser_->header_limit(limits.header_bytes);
            parser_->body_limit(limits.body_bytes);
            head_bytes_ = 0;
        }
        error_code error;
        try {
            const std::size_t used = parser_->put(input_.data(), error);
            input_.consume(used);
            head_bytes_ += state_ == State::head ? used : 0;
        } catch (const std::length_error&) {
            return http::error::header_limit;  // Beast holds no single field of 64 KiB
        }
        // Beast's own limit restarts with each call, and leaves out chunk headers and trailers.
        const bool endless_line =
            error == http::error::need_more && input_.size() > limits.header_bytes;
        if (endless_line || head_bytes_ > limits.header_bytes) {
            return http::error::header_limit;
        }
        return error;
    }

    ApiError explain(const error_code& error) const {
        if (error == http::error::body_limit) {
            return {413, fmt::format("The request's body is over the limit of {} bytes.",
                                     site_.limits.body_bytes)};
        }
        if (error == http::error::header_limit) {
            return {431, fmt::format("The request's headers are over the limit of {} bytes.",
                                     site_.limits.header_bytes)};
        }
        return {400, fmt::format("The request is not valid HTTP/1.1: {}.", error.message())};
    }

    void await_body() {
        enter(State::body, site_.limits.body_timeout);
        if (boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
            send("HTTP/1.1 100 Continue\r\n\r\n");
        }
    }

    void dispatch();

    void refuse(const ApiError& error) {
        state_ = State::answering;
        keep_alive_ = false;
        head_only_ = false;
        const std::string path = path_of(parser_->get().target());
        parser_.reset();
        respond(site_.handlers.error(path, error));
    }

    // Writing answers

    std::string head(const HttpResponse& response, std::string_view framing) const {
        const auto reason = http::obsolete_reason(http::int_to_status(response.status));
        std::string text = fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n",
                                       response.status, std::string_view(reason),
                                       response.content_type, keep_alive_ ? "keep-alive" : "close");
        for (const auto& [name, value] : response.headers) {
            text += fmt::format("{}: {}\r\n", name, value);
        }
        return fmt::format("{}{}\r\n", text, framing);
    }

    void respond(const HttpResponse& response) {
        const std::string framing = fmt::format("Content-Length: {}\r\n", response.body.size());
        end_answer(head(response, framing) + (head_only_ ? "" : response.body));
    }

    void begin_stream() {
        keep_alive_ = keep_alive_ && chunked_;
        streaming_ = true;
        const HttpResponse response{
            .content_type = "text/event-stream; charset=utf-8",
            .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
        send(head(response, chunked_ ? "Transfer-Encoding: chunked\r\n" : ""));
    }

    void write(const std::string& events) {
        if (waiting_.size() > site_.limits.unread_bytes) {
            close();
        } else if (!events.empty()) {
            send(chunked_ ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events);
        }
    }

    void end_stream() { end_answer(chunked_ ? "0\r\n\r\n" : ""); }

    void end_answer(std::string_view last_bytes) {
        state_ = State::flushing;
        streaming_ = false;
        end_exchange();
        send(last_bytes);
    }

    void end_exchange();

    void send(std::string_view bytes) {
        waiting_ += bytes;
        if (sending_.empty()) {
            flush();
        }
    }

    void flush() {
        if (sent_ == sending_.size()) {
            sending_ = std::exchange(waiting_, {});
            sent_ = 0;
        }
        if (sending_.empty()) {
            flushed();
            return;
        }
        if (state_ != State::body) {
            set_deadline(site_.limits.stall_timeout);
        }
        socket_.async_write_some(asio::buffer(sending_) + sent_,
                                 [self = shared_from_this()](error_code error, std::size_t bytes) {
                                     if (error || self->state_ == State::closed) {
                                         self->close();
                                     } else {
                                         self->sent_ += bytes;
                                         self->flush();
                                     }
                                 });
    }

    void flushed() {
        sending_.shrink_to_fit();
        if (state_ == State::answering && streaming_) {
            set_deadline(site_.limits.keep_alive_interval);
        } else if (state_ == State::answering) {
            clear_deadline();
        } else if (state_ == State::flushing) {
            after_answer();
        }
    }

    void after_answer() {
        if (keep_alive_) {
            enter(State::idle, site_.limits.idle_timeout);
            parse();
        } else if (closing_) {
            close();
        } else {
            // Closing on unread input would reset the connection before the answer is read.
            error_code ignored;
            std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
            input_.clear();
            enter(State::lingering, site_.limits.header_timeout);
        }
    }

    Socket socket_;
    Timer timer_;
    Site& site_;
    State state_ = State::idle;
    bool closing_ = false;

    std::array<char, kReadBytes> scratch_{};
    boost::beast::flat_buffer input_;
    std::optional<http::request_parser<http::string_body>> parser_;
    std::size_t head_bytes_ = 0;

    // Of the request being answered
    std::shared_ptr<Handle> exchange_;
    bool keep_alive_ = false;
    bool chunked_ = false;
    bool head_only_ = false;
    bool streaming_ = false;

    std::string sending_;
    std::size_t sent_ = 0;
    std::string waiting_;
};

/// Carries calls from any thread to the connection, while its request is the one being answered.
class Connection::Handle : public Exchange, public std::enable_shared_from_this<Handle> {
public:
    explicit Handle(Connection& connection)
        : connection_(connection), executor_(connection.socket_.get_executor()) {}

    void respond(HttpResponse response) override {
        post([this, response = std::move(response)] { connection_.respond(response); });
    }

    void begin_stream() override {
        post([this] { connection_.begin_stream(); });
    }

    void write(std::string events) override {
        post([this, events = std::move(events)] { connection_.write(events); });
    }

    void end_stream() override {
        post([this] { connection_.end_stream(); });
    }

    void keep_until_end(std::shared_ptr<void> owner) override {
        const std::lock_guard lock(mutex_);
        if (!ended_) {
            owner_.swap(owner);
        }
    }

    bool ended() const override { return ended_; }

    void end() {
        std::shared_ptr<void> released;  // after the lock
        const std::lock_guard lock(mutex_);
        ended_ = true;
        released.swap(owner_);
    }

private:
    void post(std::function<void()> action) {
        asio::post(executor_, [self = shared_from_this(), action = std::move(action)] {
            if (!self->ended_) {
                const auto alive = self->connection_.shared_from_this();
                action();
            }
        });
    }

    Connection& connection_;  // valid until the end
    IoExecutor executor_;
    std::mutex mutex_;
    std::atomic<bool> ended_ = false;
    std::shared_ptr<void> owner_;
};

void Connection::dispatch() {
    auto message = parser_->release();
    parser_.reset();
    state_ = State::answering;
    clear_deadline();
    keep_alive_ = message.keep_alive();
    chunked_ = message.version() >= 11;
    head_only_ = message.method() == http::verb::head;

    std::map<std::string, std::string> headers;
    for (const auto& field : message) {
        headers.emplace(ascii_lower_case(field.name_string()), field.value());
    }

    exchange_ = std::make_shared<Handle>(*this);
    site_.handlers.request({.method = head_only_ ? "GET" : std::string(message.method_string()),
                            .path = path_of(message.target()),
                            .headers = std::move(headers),
                            .body = std::move(message.body()),
                            .arrival = Clock::now()},
                           exchange_);
}

void Connection::end_exchange() {
    if (exchange_) {
        std::exchange(exchange_, nullptr)->end();
    }
}

}  // namespace

class HttpServer::Impl {
public:
    Impl(const std::string& host, int port, const Limits& limits, HttpHandlers handlers)
        : site_{limits, std::move(handlers)} {
        listen(host, port);
        accept();
        thread_ = std::thread([this] { io_.run(); });
    }

    int port() const { return port_; }

    void stop(milliseconds grace) {
        if (thread_.joinable()) {
            asio::post(io_, [this, grace] { wind_down(grace); });
            thread_.join();
        }
    }

private:
    void listen(const std::string& host, int port) {
        if (port < 0 || port > 65535) {
            fail("cannot listen on port {}: a port is from 0 to 65535", port);
        }
        try {
            const tcp::endpoint address =
                *tcp::resolver(io_)
                     .resolve(host, std::to_string(port), tcp::resolver::passive)
                     .begin();
            acceptor_.open(address.protocol());
            acceptor_.set_option(Acceptor::reuse_address(true));
            acceptor_.bind(address);
            acceptor_.listen();
            port_ = acceptor_.local_endpoint().port();
        } catch (const boost::system::system_error& error) {
            fail("cannot listen on {} port {}: {}", host, port, error.code().message());
        }
    }

    void accept() {
        acceptor_.async_accept([this](error_code error, Socket socket) {
            if (!acceptor_.is_open()) {
                return;
            }
            if (error) {
                // Most likely out of descriptors, which a pause may cure.
                log_warning("Cannot accept a connection: {}", error.message());
                after(kAcceptRetry, [this] { accept(); });
                return;
            }
            const auto connection = std::make_shared<Connection>(std::move(socket), site_);
            site_.connections.insert(connection);
            connection->start();
            accept();
        });
    }

    void wind_down(milliseconds grace) {
        acceptor_.close();
        timer_.cancel();
        for_each_connection(&Connection::close_after_answer);
        if (!site_.connections.empty()) {
            site_.on_last_close = [this] { timer_.cancel(); };
            after(grace, [this] { for_each_connection(&Connection::close); });
        }
    }

    void for_each_connection(void (Connection::*action)()) {
        // Over a copy, since closing one removes it.
        for (const auto& connection : std::set(site_.connections)) {
            std::invoke(action, *connection);
        }
    }

    void after(milliseconds delay, std::function<void()> action) {
        timer_.expires_after(delay);
        timer_.async_wait([action = std::move(action)](error_code cancelled) {
            if (!cancelled) {
                action();
            }
        });
    }

    asio::io_context io_{1};
    Site site_;
    Acceptor acceptor_{io_.get_executor()};
    Timer timer_{io_.get_executor()};
    int port_ = 0;
    std::thread thread_;
};

HttpServer::HttpServer(const std::string& host, int port, const Limits& limits,
                       HttpHandlers handlers)
    : impl_(std::make_unique<Impl>(host, port, limits, std::move(handlers))) {}

HttpServer::~HttpServer() {
    stop({});
}

int HttpServer::port() const {
    return impl_->port();
}

void HttpServer::stop(milliseconds grace) {
    impl_->stop(grace);
}

}  // namespace halfbyte
