#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "server/allowance.h"
#include "server/http.h"
#include "server/http_wire.h"

namespace halfbyte {

// Naming the executor spares each operation Asio's type erasure, and the build its templates.
using IoExecutor = boost::asio::io_context::executor_type;
using IoClock = std::chrono::steady_clock;
using IoSocket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, IoExecutor>;
using IoTimer =
    boost::asio::basic_waitable_timer<IoClock, boost::asio::wait_traits<IoClock>, IoExecutor>;

/// One client. A read is always pending, whatever the state, so that its leaving is seen at once.
/// Only the I/O thread touches it.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
public:
    /// What the connections of one server share.
    struct Site {
        Limits limits;
        HttpHandlers handlers;
        std::function<void(const std::shared_ptr<HttpConnection>&)> on_close;
        Allowance::Total buffered = std::make_shared<std::atomic<std::size_t>>();
        bool stopping = false;
    };

    HttpConnection(IoSocket socket, Site& site, bool surplus);

    void start();
    void close();
    void close_after_answer();

    bool is_answering() const { return state_ == State::answering || state_ == State::flushing; }

    /// Whether it has had its answer, and has asked for no other.
    bool is_resting() const { return state_ == State::idle || state_ == State::lingering; }
    IoClock::time_point since() const { return since_; }

private:
    enum class State { idle, head, body, answering, flushing, lingering, closed };
    class Handle;

    void enter(State state, std::chrono::milliseconds timeout);
    void set_deadline(std::chrono::milliseconds timeout);
    void clear_deadline();
    void reach_deadline();

    void read();
    void read_done(std::size_t bytes);
    void parse();
    void await_body();
    void account_for_input();
    void dispatch();
    void refuse(const ApiError& error);

    std::string head(HttpResponse response);
    void respond(HttpResponse response);
    void begin_stream();
    void write(const std::string& events);
    void end_stream();
    void end_answer(std::string_view last_bytes);
    void end_exchange();

    void send(std::string_view bytes);
    void flush();
    void flushed();
    void after_answer();

    static constexpr std::size_t kReadBytes = 16 << 10;

    IoSocket socket_;
    IoTimer timer_;
    Site& site_;
    std::string peer_;
    bool surplus_;
    State state_ = State::idle;
    IoClock::time_point since_;
    bool closing_ = false;

    std::array<char, kReadBytes> scratch_{};
    RequestReader reader_;
    Allowance allowance_;

    // Of the request being answered
    std::shared_ptr<Handle> exchange_;
    std::shared_ptr<Allowance> body_allowance_;  // since an answer may keep much of the body
    Framing framing_;
    HttpHeaders extra_headers_;
    bool streaming_ = false;

    std::string sending_;
    std::size_t sent_ = 0;
    std::string waiting_;
};

}  // namespace halfbyte
