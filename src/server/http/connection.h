#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/worker_pool.h"
#include "server/http/codec.h"
#include "server/http/connection_index.h"
#include "server/http/http.h"

namespace halfbyte {

// Naming the executor spares each operation Asio's type erasure, and the build its templates.
using IoExecutor = boost::asio::io_context::executor_type;
using IoClock = std::chrono::steady_clock;
using IoSocket = boost::asio::basic_stream_socket<boost::asio::ip::tcp, IoExecutor>;
using IoTimer =
    boost::asio::basic_waitable_timer<IoClock, boost::asio::wait_traits<IoClock>, IoExecutor>;

/// One client. A read is always pending, whatever the state, so that its leaving is seen at once.
/// Only the I/O thread touches it, and each turn there moves a bounded number of bytes.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
public:
    /// What the connections of one server share.
    struct Shared {
        Limits limits;
        HttpHandlers handlers;
        std::shared_ptr<MemoryBudget> budget;
        std::function<void(const std::shared_ptr<HttpConnection>&)> on_close;
        bool stopping = false;
        ConnectionIndex index;
        std::array<char, 64 << 10> scratch{};  // for one read
        WorkerPool joiner{1};                  // of the pieces of large bodies
    };

    HttpConnection(IoSocket socket, Shared& shared, bool surplus);

    void start();
    void close();
    void close_after_answer();

    bool is_answering() const { return state_ == State::answering || state_ == State::flushing; }

    /// Whether it has had its answer, and has asked for no other.
    bool is_resting() const { return state_ == State::idle || state_ == State::lingering; }

private:
    enum class State { idle, head, body, answering, flushing, lingering, closed };
    class Handle;

    bool is_reading() const { return state_ == State::head || state_ == State::body; }

    std::chrono::milliseconds header_timeout() const;
    void enter(State state, std::chrono::milliseconds timeout);
    void set_deadline(std::chrono::milliseconds timeout);
    void clear_deadline();
    void reach_deadline();

    void await_input();
    void read();
    void parse();
    void parse_later();
    void identify();
    void await_body();
    void reserve_input(std::size_t bytes);
    void dispatch();
    void refuse(const ApiError& error);

    std::string head(HttpResponse response);
    void respond(HttpResponse response);
    void begin_stream(HttpResponse response);
    void write(std::string bytes);
    void end_stream();
    void end_answer();
    void end_exchange();

    void flush();
    void await_room();
    void flushed();
    void after_answer();

    IoSocket socket_;
    IoTimer timer_;
    Shared& shared_;
    ConnectionIndex::Entry entry_{this};
    std::string peer_;
    bool surplus_;
    State state_ = State::idle;
    bool closing_ = false;

    Reservation input_room_;
    RequestReader reader_;
    bool will_parse_ = false;

    // Of the request being answered
    std::shared_ptr<Handle> exchange_;
    std::string path_;
    Framing framing_;
    HttpHeaders extra_headers_;
    bool sends_events_ = false;
    std::function<void()> on_drained_;
    Reservation provided_;

    Reservation output_room_;  // beyond what was provided
    ByteQueue output_;
    bool awaits_room_ = false;
};

}  // namespace halfbyte
