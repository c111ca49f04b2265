#include "server/reply.h"

#include <mutex>
#include <optional>
#include <utility>

#include "server/metrics.h"
#include "server/worker_pool.h"

namespace halfbyte {
namespace {

void throw_if_failed(const Delta& delta) {
    if (delta.finish == Finish::error) {
        throw ApiError(500, fmt::format("Generation failed: {}", delta.error));
    }
    if (delta.finish == Finish::cancelled) {
        throw ApiError(503, "The server cancelled the request.");
    }
}

/// Joins a generation to an exchange. The exchange owns it, so a client that leaves destroys it,
/// which cancels the generation.
class Reply : public std::enable_shared_from_this<Reply> {
public:
    Reply(std::unique_ptr<ReplyFormat> format, bool stream, std::shared_ptr<Exchange> exchange)
        : format_(std::move(format)), stream_(stream), exchange_(std::move(exchange)) {}

    void start(const ReplyContext& context, const GenerationRequest& request, bool metered,
               RequestMeter::Time arrival) {
        // The first token may come before this function ends.
        const std::lock_guard lock(mutex_);
        generation_.emplace(
            context.model, request,
            [&writers = context.writers, client = context.client, weak = weak_from_this()] {
                writers.post([weak] { advance_if_alive(weak); }, client);
            });
        if (metered) {
            meter_.emplace(context.metrics, request, arrival);
        }
        stream_interval_ = context.stream_interval;
        unsent_.resize(request.prompts.size() * request.choices);
        if (stream_) {
            exchange_->begin_stream();
        }
    }

private:
    static void advance_if_alive(const std::weak_ptr<Reply>& weak) {
        if (const std::shared_ptr<Reply> reply = weak.lock()) {
            reply->advance();
        }
    }

    void advance() {
        const std::lock_guard lock(mutex_);
        if (answered_) {
            return;
        }
        try {
            for (Delta& delta : generation_->poll()) {
                deliver(std::move(delta));
            }
            if (generation_->done()) {
                finish();
            }
        } catch (const std::exception&) {
            abort(current_api_error());
        }
    }

    void deliver(Delta delta) {
        throw_if_failed(delta);
        if (meter_) {
            meter_->record(delta);
        }
        Delta& choice = unsent_[delta.index];
        choice.append(std::move(delta));
        if (stream_ && (choice.first || choice.finish || choice.generated >= stream_interval_)) {
            exchange_->write(format_->events(choice));
            choice = {.index = choice.index, .replica = choice.replica};
        }
    }

    void finish() {
        answered_ = true;
        if (stream_) {
            exchange_->write(format_->closing_events(generation_->usage()));
            exchange_->end_stream();
        } else {
            exchange_->respond({.body = format_->body(unsent_, generation_->usage())});
        }
    }

    void abort(const ApiError& error) {
        answered_ = true;
        if (stream_) {
            exchange_->write(format_->error_events(error));
            exchange_->end_stream();
        } else {
            exchange_->respond(format_->error(error));
        }
    }

    std::unique_ptr<ReplyFormat> format_;
    bool stream_;
    std::shared_ptr<Exchange> exchange_;

    std::mutex mutex_;
    std::optional<RequestMeter> meter_;
    std::optional<Generation> generation_;
    std::vector<Delta> unsent_;  // of each choice
    int stream_interval_ = 1;
    bool answered_ = false;
};

}  // namespace

void start_reply(const ReplyContext& context, Call call, const std::shared_ptr<Exchange>& exchange,
                 std::chrono::steady_clock::time_point arrival) {
    const auto reply = std::make_shared<Reply>(std::move(call.format), call.stream, exchange);
    reply->start(context, call.request, call.metered, arrival);
    exchange->keep_until_end(reply);
}

}  // namespace halfbyte
