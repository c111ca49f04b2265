#include "server/http/connection.h"

#include <boost/asio/post.hpp>

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "server/http/handle.h"

namespace halfbyte {
namespace {

using boost::system::error_code;

/// So much of a head, and of unsent output, needs no part of the budget, so probes and refusals
/// get through when that has run out. The limit on connections bounds it.
constexpr std::size_t kOwnBytes = 2 << 10;

/// The most that one turn of the I/O thread copies for a connection.
constexpr std::size_t kTurnBytes = 256 << 10;

/// Enough of a path to tell which API should word an error.
constexpr std::size_t kPathBytesForErrors = 64;

/// Silent connections must not keep the few places past the limit for long.
constexpr std::chrono::milliseconds kSurplusTimeout{1000};

std::size_t excess(std::size_t bytes, std::size_t covered) {
    return bytes - std::min(bytes, covered);
}

ApiError too_late(std::string_view part, std::chrono::duration<double> limit,
                  std::string_view flag) {
    return {408, fmt::format("The request's {} did not arrive within the limit of {} s ({}).", part,
                             limit.count(), flag)};
}

}  // namespace

HttpConnection::HttpConnection(IoSocket socket, Shared& shared, bool surplus)
    : socket_(std::move(socket)),
      timer_(socket_.get_executor()),
      shared_(shared),
      surplus_(surplus),
      input_room_(shared.budget, ""),
      reader_(shared.limits),
      output_room_(shared.budget, "") {}

void HttpConnection::start() {
    error_code ignored;
    std::ignore = socket_.set_option(boost::asio::ip::tcp::no_delay(true), ignored);
    std::ignore = socket_.non_blocking(true, ignored);
    peer_ = socket_.remote_endpoint(ignored).address().to_string();
    shared_.index.assign(entry_, "");
    enter(State::head, header_timeout());
    await_input();
}

void HttpConnection::close() {
    if (std::exchange(state_, State::closed) == State::closed) {
        return;
    }
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    end_exchange();
    shared_.index.remove(entry_);
    shared_.on_close(shared_from_this());
}

void HttpConnection::close_after_answer() {
    framing_.keep_alive = false;
    closing_ = true;
}

// Deadlines

std::chrono::milliseconds HttpConnection::header_timeout() const {
    const std::chrono::milliseconds limit = shared_.limits.header_timeout;
    return surplus_ ? std::min(limit, kSurplusTimeout) : limit;
}

void HttpConnection::enter(State state, std::chrono::milliseconds timeout) {
    state_ = state;
    shared_.index.set_resting(entry_, is_resting());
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
    const Limits& limits = shared_.limits;
    if (state_ == State::answering && sends_events_ && output_.empty()) {
        write(": keep-alive\n\n");
    } else if (is_reading() && reader_.has_begun() && output_.empty()) {
        closing_ = true;
        refuse(state_ == State::head ? too_late("headers", header_timeout(), "--header-timeout")
                                     : too_late("body", limits.body_timeout, "--body-timeout"));
    } else {
        close();
    }
}

// Reading requests

/// It waits with no buffer, so a quiet connection holds none.
void HttpConnection::await_input() {
    socket_.async_wait(IoSocket::wait_read, [self = shared_from_this()](error_code error) {
        if (error || self->state_ == State::closed) {
            self->close();
        } else {
            self->read();
        }
    });
}

void HttpConnection::read() {
    error_code error;
    const std::size_t bytes = socket_.read_some(boost::asio::buffer(shared_.scratch), error);
    const bool wants_no_more =
        state_ == State::lingering || (is_answering() && !framing_.keep_alive);
    if (error && error != boost::asio::error::would_block) {
        close();
    } else if (!wants_no_more) {
        reader_.add({shared_.scratch.data(), bytes});
        parse();
    }
    if (state_ != State::closed) {
        await_input();
    }
}

void HttpConnection::parse() {
    const Limits& limits = shared_.limits;
    if (state_ == State::idle && reader_.has_begun()) {
        enter(State::head, limits.header_timeout);
    }
    try {
        if (is_reading()) {
            reader_.parse();
            if (state_ == State::head && reader_.current().has_head) {
                identify();
            }
            if (reader_.current().is_complete) {
                dispatch();
            } else if (state_ == State::head && reader_.current().has_head) {
                await_body();
            }
        }
        reserve_input(excess(reader_.held_bytes(), kOwnBytes));
    } catch (const Error&) {
        if (is_reading()) {
            refuse(current_api_error());
        } else {
            framing_.keep_alive = false;  // There is no room for the requests that follow.
            reader_.clear();
            reserve_input(0);
        }
    }

    if (is_reading() && reader_.has_backlog()) {
        parse_later();
    } else if (is_answering() &&
               reader_.unparsed_bytes() > limits.header_bytes + limits.body_bytes) {
        close();  // It sends on without waiting for its answer.
    }
}

void HttpConnection::parse_later() {
    if (!std::exchange(will_parse_, true)) {
        boost::asio::post(socket_.get_executor(), [self = shared_from_this()] {
            self->will_parse_ = false;
            self->parse();
        });
    }
}

/// From here on the connection and its memory are the tenant's.
void HttpConnection::identify() {
    const std::string tenant = shared_.handlers.tenant(reader_.current().request);
    if (tenant != entry_.tenant) {
        input_room_ = {shared_.budget, tenant};
        output_room_ = {shared_.budget, tenant};
    }
    shared_.index.assign(entry_, tenant);

    while (surplus_ && !tenant.empty() && !shared_.stopping) {
        HttpConnection* other = shared_.index.newest_above_share_of(tenant);
        if (other == nullptr) {
            break;
        }
        surplus_ = other->surplus_;
        other->close();
    }
    reader_.current().request.surplus = surplus_;
}

void HttpConnection::await_body() {
    shared_.handlers.screen(reader_.current().request);
    enter(State::body, shared_.limits.body_timeout);
    if (ascii_lower_case(reader_.current().request.header("expect")) == "100-continue") {
        output_.add("HTTP/1.1 100 Continue\r\n\r\n");
        flush();
    }
}

void HttpConnection::reserve_input(std::size_t bytes) {
    input_room_.resize(bytes, "the request");
}

void HttpConnection::dispatch() {
    const std::size_t bytes =
        excess(reader_.head_bytes(), kOwnBytes) + reader_.current().body.size();
    reserve_input(bytes + reader_.current().body.held_bytes());  // The body is about to be joined.

    state_ = State::answering;
    clear_deadline();
    framing_ = reader_.current().framing;
    framing_.keep_alive = framing_.keep_alive && !surplus_ && !shared_.stopping;

    const auto request = std::make_shared<HttpRequest>(std::move(reader_.current().request));
    const auto pieces = std::make_shared<ByteQueue>(std::move(reader_.current().body));
    reader_.next();
    request->reservation = std::exchange(input_room_, {shared_.budget, entry_.tenant});
    request->arrival = IoClock::now();
    request->peer = peer_;

    path_ = request->path.substr(0, kPathBytesForErrors);
    extra_headers_ = shared_.handlers.headers(*request);
    exchange_ = std::make_shared<Handle>(*this);

    const auto join = [request, pieces, bytes] {
        request->body = pieces->take_all();
        request->reservation.try_resize(bytes);
    };
    const auto hand_over = [this, request] {
        shared_.handlers.request(std::move(*request), exchange_);
    };
    if (pieces->size() <= kTurnBytes) {
        join();
        hand_over();
        return;
    }
    auto task = [join, hand_over, exchange = exchange_] {
        if (!exchange->ended()) {
            join();
            exchange->post(hand_over);
        }
    };
    shared_.joiner.post(std::move(task), entry_.tenant);
}

void HttpConnection::refuse(const ApiError& error) {
    state_ = State::answering;
    framing_ = {};
    extra_headers_ = shared_.handlers.headers(reader_.current().request);
    HttpResponse response = shared_.handlers.error(reader_.current().request.path, error);
    reader_.clear();
    reserve_input(0);
    respond(std::move(response));
}

// Writing answers

std::string HttpConnection::head(HttpResponse response) {
    std::ranges::move(std::exchange(extra_headers_, {}), std::back_inserter(response.headers));
    return format_head(response, framing_.keep_alive);
}

void HttpConnection::respond(HttpResponse response) {
    // The socket takes a smaller body at once, unless its client has stopped reading.
    if (response.body.size() > kTurnBytes) {
        try {
            output_room_.resize(response.body.capacity() + kOwnBytes, "the answer");
        } catch (const OverBudget&) {
            response = shared_.handlers.error(path_, current_api_error());
        }
    }
    std::string body = std::exchange(response.body, {});
    response.headers.emplace_back("Content-Length", std::to_string(body.size()));
    output_.add(head(std::move(response)));
    if (!framing_.head_only) {
        output_.add(std::move(body));
    }
    end_answer();
}

void HttpConnection::begin_stream(HttpResponse response) {
    framing_.keep_alive = framing_.keep_alive && framing_.chunked;
    if (framing_.chunked) {
        response.headers.emplace_back("Transfer-Encoding", "chunked");
    }
    output_.add(head(std::move(response)));
    flush();
}

void HttpConnection::write(std::string bytes) {
    if (output_.size() - output_.front().size() > shared_.limits.unread_bytes) {
        close();
    } else if (!bytes.empty()) {
        output_.add(framing_.chunked ? fmt::format("{:x}\r\n", bytes.size()) : "");
        output_.add(std::move(bytes));
        output_.add(framing_.chunked ? "\r\n" : "");
        flush();
    }
}

void HttpConnection::end_stream() {
    output_.add(framing_.chunked ? "0\r\n\r\n" : "");
    end_answer();
}

void HttpConnection::end_answer() {
    state_ = State::flushing;
    sends_events_ = false;
    end_exchange();
    flush();
}

void HttpConnection::end_exchange() {
    on_drained_ = nullptr;
    if (exchange_) {
        std::exchange(exchange_, nullptr)->end();
    }
}

// Sending bytes

void HttpConnection::flush() {
    error_code error;
    for (std::size_t sent = 0; !awaits_room_ && !error && !output_.empty() && sent < kTurnBytes;) {
        const std::string_view piece = output_.front().substr(0, kTurnBytes);
        const std::size_t bytes = socket_.write_some(boost::asio::buffer(piece), error);
        output_.drop(bytes);
        sent += bytes;
    }
    if (exchange_) {
        exchange_->set_lagging(!output_.empty());
    }

    const bool broken = error && error != boost::asio::error::would_block;
    const std::size_t unprovided = excess(output_.held_bytes(), kOwnBytes + provided_.bytes());
    if (broken || !output_room_.try_resize(unprovided)) {
        close();
    } else if (output_.empty()) {
        flushed();
    } else if (!awaits_room_) {
        await_room();
    }
}

void HttpConnection::await_room() {
    awaits_room_ = true;
    if (state_ != State::body) {
        set_deadline(shared_.limits.stall_timeout);
    }
    socket_.async_wait(IoSocket::wait_write, [self = shared_from_this()](error_code error) {
        self->awaits_room_ = false;
        if (error || self->state_ == State::closed) {
            self->close();
        } else {
            self->flush();
        }
    });
}

void HttpConnection::flushed() {
    if (state_ == State::answering && sends_events_) {
        set_deadline(shared_.limits.keep_alive_interval);
    } else if (state_ == State::answering) {
        clear_deadline();
    } else if (state_ == State::flushing) {
        after_answer();
    }
    if (on_drained_) {
        std::exchange(on_drained_, nullptr)();
    }
}

void HttpConnection::after_answer() {
    provided_ = {};
    if (framing_.keep_alive) {
        enter(State::idle, shared_.limits.idle_timeout);
        parse();
    } else if (closing_) {
        close();
    } else {
        // Closing on unread input would reset the connection before the answer is read.
        error_code ignored;
        std::ignore = socket_.shutdown(IoSocket::shutdown_send, ignored);
        reader_.clear();
        reserve_input(0);
        enter(State::lingering, shared_.limits.header_timeout);
    }
}

}  // namespace halfbyte
