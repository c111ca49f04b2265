#pragma once

#include <boost/asio/post.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "server/http/connection.h"

namespace halfbyte {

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
        post([this] {
            connection_.sends_events_ = true;
            connection_.begin_stream(
                {.content_type = "text/event-stream; charset=utf-8",
                 .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}});
        });
    }

    void begin_body() override {
        post([this] { connection_.begin_stream({}); });
    }

    void write(std::string bytes) override {
        post([this, bytes = std::move(bytes)]() mutable { connection_.write(std::move(bytes)); });
    }

    void end_stream() override {
        post([this] { connection_.end_stream(); });
    }

    void cut() override {
        post([this] { connection_.close(); });
    }

    bool lags() const override { return lags_; }
    void set_lagging(bool lags) { lags_ = lags; }

    void when_drained(std::function<void()> resume) override {
        post([this, resume = std::move(resume)] {
            if (connection_.output_.empty()) {
                resume();
            } else {
                connection_.on_drained_ = resume;
            }
        });
    }

    void provide(Reservation room) override {
        post([this, room = std::make_shared<Reservation>(std::move(room))] {
            connection_.provided_ = std::move(*room);
        });
    }

    void keep_until_end(std::shared_ptr<void> owner) override {
        const std::lock_guard lock(mutex_);
        if (!ended()) {
            owner_.swap(owner);
        }
    }

    std::stop_token ending() const override { return ending_.get_token(); }

    void end() {
        std::shared_ptr<void> released;  // after the lock
        const std::lock_guard lock(mutex_);
        ending_.request_stop();
        released.swap(owner_);
    }

    void post(std::function<void()> action) {
        boost::asio::post(executor_, [self = shared_from_this(), action = std::move(action)] {
            if (!self->ended()) {
                const auto alive = self->connection_.shared_from_this();
                action();
            }
        });
    }

private:
    HttpConnection& connection_;  // valid until the end
    IoExecutor executor_;
    std::mutex mutex_;
    std::stop_source ending_;
    std::atomic<bool> lags_ = false;
    std::shared_ptr<void> owner_;
};

}  // namespace halfbyte
