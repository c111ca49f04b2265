#include "server/reply.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "base/worker_pool.h"
#include "runtime/memory_bounds.h"
#include "server/metrics.h"

namespace halfbyte {
namespace {

/// What a writer makes in one turn, which takes it a few milliseconds at most.
constexpr std::size_t kSliceBytes = 128 << 10;

constexpr std::size_t kPromisedTokens = 256;

/// Kept text has spare room as it grows, and is there once more when it is rendered.
constexpr std::size_t kTextCopies = 3;

std::optional<ApiError> failure_in(const Delta& delta) {
    if (delta.refusal) {
        try {
            std::rethrow_exception(delta.refusal);
        } catch (const Error&) {
            return current_api_error();
        }
    }
    if (delta.finish == Finish::error) {
        return ApiError(500, fmt::format("Generation failed: {}", delta.error));
    }
    if (delta.finish == Finish::cancelled) {
        return ApiError(503, "The server cancelled the request.");
    }
    return std::nullopt;
}

/// Joins a generation to an exchange, a turn at a time. A turn reads what is new and writes at most
/// one slice. If there is more, the next waits for the client to take that one, and meanwhile each
/// choice's deltas are joined. The exchange owns it, so a client that leaves cancels it.
class Reply : public std::enable_shared_from_this<Reply> {
public:
    Reply(ReplyContext context, std::unique_ptr<ReplyFormat> format, bool stream,
          std::shared_ptr<Exchange> exchange)
        : context_(std::move(context)),
          format_(std::move(format)),
          traits_(format_->traits()),
          stream_(stream),
          exchange_(std::move(exchange)) {}

    void start(const GenerationRequest& request, bool metered, RequestMeter::Time arrival) {
        // The first token may come before this function ends.
        const std::lock_guard lock(mutex_);
        choices_ = request.prompts.size() * request.choices;
        token_bytes_ = scored_token_bytes(request.sampling.top_logprobs);
        const bool scored = traits_.tokens == ReplyFormat::Tokens::scored;
        promise(request, traits_.token_bytes + (scored && !stream_ ? token_bytes_ : 0));
        const bool large = request.score_prompt || held_bytes() > kSliceBytes;
        follows_client_ = large || traits_.repeats;
        if (large) {
            Reservation slice = request.requester.reservation();
            slice.resize(kSliceBytes * 3 / 2, "the answer");
            exchange_->provide(std::move(slice));
        }

        generation_.emplace(context_.model, request, waker(&Reply::advance), held_bytes());
        if (metered) {
            meter_.emplace(context_.metrics, request, arrival);
        }
        unsent_.resize(choices_);
        sizes_.resize(choices_);
        if (stream_) {
            exchange_->begin_stream();
        }
    }

    /// Quick, for the I/O thread. It stops the engine's work at once, and a writer frees the rest.
    static void dismiss(std::shared_ptr<Reply> reply) {
        reply->generation_->cancel();
        const ReplyContext context = reply->context_;
        context.writers.post([last = std::move(reply)] {}, context.client);
    }

private:
    /// Of a choice's unsent delta.
    struct Size {
        std::size_t bytes = 0;
        bool due = false;
    };

    /// The longest answer must be able to fit. Most are far shorter, so only a start is reserved.
    void promise(const GenerationRequest& request, std::size_t token_bytes) {
        const std::size_t most = request.max_tokens.value_or(0);
        request.requester.reservation().check_could_fit(choices_ * most * token_bytes,
                                                        "the answer");
        promised_bytes_ =
            format_->held_bytes() + choices_ * std::min(most, kPromisedTokens) * token_bytes;
    }

    /// A call that any thread may make, to have a writer take a turn.
    std::function<void()> waker(void (Reply::*turn)()) {
        return
            [&writers = context_.writers, client = context_.client, weak = weak_from_this(), turn] {
                const auto task = [weak, turn] {
                    if (const std::shared_ptr<Reply> reply = weak.lock()) {
                        const std::lock_guard lock(reply->mutex_);
                        (*reply.*turn)();
                    }
                };
                writers.post(task, client);
            };
    }

    void resume() {
        awaits_client_ = false;
        advance();
    }

    void advance() {
        if (answered_ || exchange_->ended()) {
            return;
        }
        try {
            if (!awaits_client_ && follows_client_ && exchange_->lags()) {
                await_client();
            }
            if (!failure_ && !closing_) {
                read();
            }
            if (failure_ && !stream_) {
                give_up(*failure_);
            } else if (!awaits_client_) {
                write();
            }
        } catch (const std::exception&) {
            give_up(current_api_error());
        }
    }

    // From the generation

    void read() {
        for (Delta& delta : generation_->poll()) {
            if (const std::optional<ApiError> error = failure_in(delta)) {
                end_with(*error);
                return;
            }
            if (meter_) {
                meter_->record(delta);
            }
            keep(std::move(delta));
            if (!awaits_client_) {
                fill_slice();
            }
        }
        reserve();
    }

    void reserve() {
        try {
            generation_->reserve(held_bytes());
        } catch (const OverBudget&) {
            end_with(current_api_error());
        }
    }

    /// A stream first completes the event that it has begun.
    void end_with(const ApiError& error) {
        failure_ = error;
        generation_->cancel();
        due_.clear();
        unsent_.clear();
    }

    void keep(Delta delta) {
        if (traits_.tokens == ReplyFormat::Tokens::hidden) {
            delta.tokens = std::vector<OutputToken>();
        }
        std::size_t bytes = delta.tokens.size() * token_bytes_ + kTextCopies * delta.text.size();
        for (const OutputPart& part : delta.parts) {
            bytes += kTextCopies * (part.text.size() + part.name.size());
        }

        const int index = delta.index;
        Delta& choice = unsent_[index];
        const std::size_t parts = choice.parts.size();
        choice.append(std::move(delta));
        bytes += (choice.parts.size() - parts) * kTextCopies * sizeof(OutputPart);
        sizes_[index].bytes += bytes;
        kept_bytes_ += bytes;

        const bool due =
            choice.first || choice.finish || choice.generated >= context_.stream_interval;
        if (stream_ && due && !std::exchange(sizes_[index].due, true)) {
            due_.push_back(index);
        }
    }

    std::size_t held_bytes() const {
        constexpr std::size_t kForEachChoice = sizeof(Delta) + sizeof(Size) + 64;
        return choices_ * kForEachChoice +
               std::max(promised_bytes_, kept_bytes_ + format_->held_bytes()) + text_.held_bytes();
    }

    // To the client

    void fill_slice() {
        text_.fill(slice_, kSliceBytes);
        while (text_.empty() && slice_.size() < kSliceBytes && !due_.empty()) {
            const int index = due_.front();
            due_.pop_front();
            kept_bytes_ -= std::exchange(shown_bytes_, std::exchange(sizes_[index], {}).bytes);
            shown_ = std::move(unsent_[index]);
            unsent_[index] = {.index = index, .replica = shown_.replica};
            text_ = format_->events(shown_);
            text_.fill(slice_, kSliceBytes);
        }
    }

    void write() {
        fill_slice();
        if (!text_.empty() && !failure_ && !closing_) {
            reserve();
        }
        if (text_.empty() && due_.empty() && !closing_ && (failure_ || generation_->done())) {
            closing_ = true;
            text_ = last_text();
            fill_slice();
        }

        answered_ = closing_ && text_.empty();
        if (!stream_ && !has_written_ && answered_) {
            exchange_->respond({.body = std::move(slice_)});
            return;
        }
        const bool has_more = slice_.size() == kSliceBytes;
        send_slice();
        if (answered_) {
            exchange_->end_stream();
        } else if (has_more) {
            await_client();
        }
    }

    LazyText last_text() {
        if (failure_) {
            return format_->error_events(*failure_);
        }
        const Usage& usage = generation_->usage();
        return stream_ ? format_->closing_events(usage) : format_->body(unsent_, usage);
    }

    void send_slice() {
        if (slice_.empty()) {
            return;
        }
        if (!std::exchange(has_written_, true) && !stream_) {
            exchange_->begin_body();
        }
        slice_.shrink_to_fit();
        exchange_->write(std::exchange(slice_, {}));
    }

    void await_client() {
        awaits_client_ = true;
        exchange_->when_drained(waker(&Reply::resume));
    }

    /// Past the head of an answer, and in the middle of its text, no error can be told.
    void give_up(const ApiError& error) {
        answered_ = true;
        if (stream_ || has_written_) {
            exchange_->cut();
        } else {
            exchange_->respond(format_->error(error));
        }
    }

    const ReplyContext context_;
    const std::unique_ptr<ReplyFormat> format_;
    const ReplyFormat::Traits traits_;
    const bool stream_;
    const std::shared_ptr<Exchange> exchange_;

    std::mutex mutex_;
    std::optional<RequestMeter> meter_;
    std::optional<Generation> generation_;
    std::optional<ApiError> failure_;

    // Of each choice
    std::size_t choices_ = 0;
    std::vector<Delta> unsent_;
    std::vector<Size> sizes_;
    std::list<int> due_;  // those whose event is to be made

    std::size_t token_bytes_ = 0;
    std::size_t promised_bytes_ = 0;  // that the deltas and the format are expected to reach
    std::size_t kept_bytes_ = 0;
    std::size_t shown_bytes_ = 0;

    Delta shown_;  // which the text refers to
    LazyText text_;
    std::string slice_;
    bool follows_client_ = false;  // its events are too large to queue, so they are merged
    bool has_written_ = false;
    bool awaits_client_ = false;
    bool closing_ = false;  // the text is the last
    bool answered_ = false;
};

}  // namespace

std::string random_id(std::string_view prefix) {
    std::random_device source;
    return fmt::format("{}{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

void start_reply(const ReplyContext& context, Call call, const std::shared_ptr<Exchange>& exchange,
                 std::chrono::steady_clock::time_point arrival) {
    auto reply = std::make_shared<Reply>(context, std::move(call.format), call.stream, exchange);
    reply->start(call.request, call.metered, arrival);
    exchange->keep_until_end(std::shared_ptr<void>(
        nullptr, [reply = std::move(reply)](void*) mutable { Reply::dismiss(std::move(reply)); }));
}

}  // namespace halfbyte
