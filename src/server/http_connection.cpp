#include "server/http_connection.h"

#include <boost/asio/post.hpp>

#include <mutex>
#include <utility>

#include "base/strings.h"

namespace halfbyte {
namespace {

using boost::system::error_code;

/// A request of this size is always read, so that large ones cannot shut out the rest.
constexpr std::size_t kAlwaysBufferedBytes = 64 << 10;

ApiError too_late(std::string_view part, std::chrono::duration<double> limit) {
    return {408, fmt::format("The request's {} did not arrive within the limit of {} s.", part,
                             limit.count())};
}

}  // namespace

/// Carries calls from any thread to the connection, while its request is the one being answered.
class HttpConnection::Handle : public Exchange, public std::enable_shared_from_this<Handle> {
public:
    explicit Handle(HttpConnection& connection)
        : connection_(connection), executor_(connection.socket_.get_executor()) {}

    void respond(HttpResponse response) override {
        post([this, response = std::move(response)]() mutable {
            connection_.respond(std::move(response));
        });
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
        boost::asio::post(executor_, [self = shared_from_this(), action = std::move(action)] {
            if (!self->ended_) {
                const auto alive = self->connection_.shared_from_this();
                action();
            }
        });
    }

    HttpConnection& connection_;  // valid until the end
    IoExecutor executor_;
    std::mutex mutex_;
    std::atomic<bool> ended_ = false;
    std::shared_ptr<void> owner_;
};

HttpConnection::HttpConnection(IoSocket socket, Site& site, bool surplus)
    : socket_(std::move(socket)),
      timer_(socket_.get_executor()),
      site_(site),
      surplus_(surplus),
      reader_(site.limits),
      allowance_(site.buffered) {}

void HttpConnection::start() {
    error_code ignored;
    std::ignore = socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
    peer_ = socket_.remote_endpoint(ignored).address().to_string();
    enter(State::head, site_.limits.header_timeout);
    read();
}

void HttpConnection::close() {
    if (std::exchange(state_, State::closed) == State::closed) {
        return;
    }
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    end_exchange();
    site_.on_close(shared_from_this());
}

void HttpConnection::close_after_answer() {
    framing_.keep_alive = false;
    closing_ = true;
}

// Deadlines

void HttpConnection::enter(State state, std::chrono::milliseconds timeout) {
    state_ = state;
    since_ = IoClock::now();
    set_deadline(timeout);
}

void HttpConnection::set_deadline(std::chrono::milliseconds timeout) {
    timer_.expires_after(timeout);
    timer_.async_wait([self = shared_from_this()](error_code error) {
        // The deadline may have moved while this call was already queued.
        if (!error && self->timer_.expiry() <= IoClock::now()) {
            self->reach_deadline();
        }
    });
}

void HttpConnection::clear_deadline() {
    timer_.expires_at(IoClock::time_point::max());
}

void HttpConnection::reach_deadline() {
    if (state_ == State::answering && streaming_ && sending_.empty()) {
        write(": keep-alive\n\n");
    } else if ((state_ == State::head || state_ == State::body) && reader_.has_begun() &&
               sending_.empty()) {
        closing_ = true;
        refuse(state_ == State::head ? too_late("headers", site_.limits.header_timeout)
                                     : too_late("body", site_.limits.body_timeout));
    } else {
        close();
    }
}

// Reading requests

void HttpConnection::read() {
    socket_.async_read_some(boost::asio::buffer(scratch_),
                            [self = shared_from_this()](error_code error, std::size_t bytes) {
                                if (error) {
                                    self->close();
                                } else {
                                    self->read_done(bytes);
                                }
                            });
}

void HttpConnection::read_done(std::size_t bytes) {
    const bool wants_no_more =
        state_ == State::lingering || (is_answering() && !framing_.keep_alive);
    if (!wants_no_more) {
        reader_.add({scratch_.data(), bytes});
        parse();
    }
    if (state_ != State::closed) {
        read();
    }
}

void HttpConnection::parse() {
    if (state_ == State::idle && reader_.has_begun()) {
        enter(State::head, site_.limits.header_timeout);
    }
    if (state_ == State::head || state_ == State::body) {
        try {
            reader_.parse();
            if (reader_.is_complete()) {
                dispatch();
            } else if (state_ == State::head && reader_.has_head()) {
                await_body();
            }
        } catch (const ApiError& error) {
            refuse(error);
        }
    }
    account_for_input();
}

void HttpConnection::await_body() {
    HttpRequest head = reader_.request();
    head.surplus = surplus_;
    site_.handlers.screen(head);

    enter(State::body, site_.limits.body_timeout);
    if (ascii_lower_case(head.header("expect")) == "100-continue") {
        send("HTTP/1.1 100 Continue\r\n\r\n");
    }
}

void HttpConnection::account_for_input() {
    const Limits& limits = site_.limits;
    const std::size_t own = reader_.held_bytes();
    const std::size_t others = allowance_.resize(own);
    const bool crowded =
        own > kAlwaysBufferedBytes && others > 0 && others + own > limits.buffered_bytes;

    if (state_ == State::head || state_ == State::body) {
        if (crowded) {
            refuse({429,
                    fmt::format("The open requests are over the limit of {} bytes in all.",
                                limits.buffered_bytes),
                    "", "server_busy"});
        }
    } else if (crowded || own > limits.header_bytes + limits.body_bytes) {
        close();  // It sends on without waiting for its answer.
    }
}

void HttpConnection::dispatch() {
    state_ = State::answering;
    clear_deadline();
    framing_ = reader_.framing();
    framing_.keep_alive = framing_.keep_alive && !surplus_ && !site_.stopping;

    HttpRequest request = reader_.take();
    body_allowance_ = std::make_shared<Allowance>(site_.buffered);
    body_allowance_->resize(request.body.size());
    request.allowance = body_allowance_;
    request.arrival = IoClock::now();
    request.peer = peer_;
    request.surplus = surplus_;

    extra_headers_ = site_.handlers.headers(request);
    exchange_ = std::make_shared<Handle>(*this);
    site_.handlers.request(std::move(request), exchange_);
}

void HttpConnection::refuse(const ApiError& error) {
    state_ = State::answering;
    framing_ = {};
    extra_headers_ = site_.handlers.headers(reader_.request());
    HttpResponse response = site_.handlers.error(reader_.request().path, error);
    reader_.clear();
    allowance_.resize(0);
    respond(std::move(response));
}

// Writing answers

std::string HttpConnection::head(HttpResponse response) {
    std::ranges::move(std::exchange(extra_headers_, {}), std::back_inserter(response.headers));
    return format_head(response, framing_.keep_alive);
}

void HttpConnection::respond(HttpResponse response) {
    const std::string body = std::exchange(response.body, {});
    response.headers.emplace_back("Content-Length", std::to_string(body.size()));
    waiting_ += head(std::move(response));
    end_answer(framing_.head_only ? std::string_view() : body);
}

void HttpConnection::begin_stream() {
    framing_.keep_alive = framing_.keep_alive && framing_.chunked;
    streaming_ = true;
    HttpResponse response{.content_type = "text/event-stream; charset=utf-8",
                          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
    if (framing_.chunked) {
        response.headers.emplace_back("Transfer-Encoding", "chunked");
    }
    send(head(std::move(response)));
}

void HttpConnection::write(const std::string& events) {
    if (waiting_.size() > site_.limits.unread_bytes) {
        close();
    } else if (!events.empty()) {
        send(framing_.chunked ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events);
    }
}

void HttpConnection::end_stream() {
    end_answer(framing_.chunked ? "0\r\n\r\n" : "");
}

void HttpConnection::end_answer(std::string_view last_bytes) {
    state_ = State::flushing;
    streaming_ = false;
    end_exchange();
    send(last_bytes);
}

void HttpConnection::end_exchange() {
    body_allowance_.reset();
    if (exchange_) {
        std::exchange(exchange_, nullptr)->end();
    }
}

// Sending bytes

void HttpConnection::send(std::string_view bytes) {
    waiting_ += bytes;
    if (sending_.empty()) {
        flush();
    }
}

void HttpConnection::flush() {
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
    socket_.async_write_some(boost::asio::buffer(sending_) + sent_,
                             [self = shared_from_this()](error_code error, std::size_t bytes) {
                                 if (error || self->state_ == State::closed) {
                                     self->close();
                                 } else {
                                     self->sent_ += bytes;
                                     self->flush();
                                 }
                             });
}

void HttpConnection::flushed() {
    sending_.shrink_to_fit();
    if (state_ == State::answering && streaming_) {
        set_deadline(site_.limits.keep_alive_interval);
    } else if (state_ == State::answering) {
        clear_deadline();
    } else if (state_ == State::flushing) {
        after_answer();
    }
}

void HttpConnection::after_answer() {
    if (framing_.keep_alive) {
        enter(State::idle, site_.limits.idle_timeout);
        parse();
    } else if (closing_) {
        close();
    } else {
        // Closing on unread input would reset the connection before the answer is read.
        error_code ignored;
        std::ignore = socket_.shutdown(IoSocket::shutdown_send, ignored);
        reader_.clear();
        allowance_.resize(0);
        enter(State::lingering, site_.limits.header_timeout);
    }
}

}  // namespace halfbyte
