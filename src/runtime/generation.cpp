#include "runtime/generation.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>
#include <utility>

#include "runtime/memory_bounds.h"
#include "runtime/text_decoder.h"
#include "scheduler/min_tokens.h"

namespace halfbyte {
namespace {

/// One `poll` decodes no more, so that a reader who is behind still takes turns with others.
constexpr std::size_t kUpdatesAtOnce = 1024;

/// A reservation grows by this much more than it must, so that few tokens touch the budget.
constexpr std::size_t kSpareBytes = 8 << 10;

Request engine_request(const GenerationRequest& request, std::size_t which,
                       std::shared_ptr<const Constraint> constraint, const Capacity& capacity) {
    ensure(!request.rules, "a request's rules are compiled before it runs");
    const std::vector<TokenId>& prompt = request.prompts[which];
    const int room = std::max(1, capacity.context_length - static_cast<int>(prompt.size()));
    Request result{
        .prompt = prompt,
        .sampling = request.sampling,
        .max_new_tokens = request.max_tokens.value_or(room),
        .stop_tokens = request.stop_tokens,
        .score_prompt = request.score_prompt,
        .constraint = std::move(constraint),
        .cache_scope = request.cache_scopes.empty() ? "" : request.cache_scopes.at(which),
        .tenant = request.requester.tenant,
        .choices = request.choices};
    result.sampling.choice = 0;
    return result;
}

}  // namespace

struct Generation::QueuedUpdate {
    std::size_t prompt = 0;
    Update update;
    double queue_seconds = 0;
};

/// Only the first choice is told the prompt's scores, and every choice's first delta needs them.
struct Generation::Prompt {
    Replicas::Ticket ticket;
    std::shared_ptr<std::vector<ScoredToken>> scores;  // null unless they are asked for
    std::size_t missing_scores = 0;
    std::vector<QueuedUpdate> held;  // of the other choices, while scores are missing
    std::optional<Update> loss;      // the first choice's end, if that came before the last score
};

/// Carries updates off the engine's thread. The engine's listeners keep it alive.
class Generation::UpdateQueue {
public:
    explicit UpdateQueue(std::function<void()> wake) : wake_(std::move(wake)) {}

    void push(QueuedUpdate queued) {
        const std::lock_guard lock(mutex_);
        updates_.push_back(std::move(queued));
        if (updates_.size() == 1) {
            notify();
        }
    }

    /// Also tells how many are `left`.
    std::vector<QueuedUpdate> take(std::size_t& left) {
        const std::lock_guard lock(mutex_);
        std::vector<QueuedUpdate> taken;
        for (; !updates_.empty() && taken.size() < kUpdatesAtOnce; updates_.pop_front()) {
            taken.push_back(std::move(updates_.front()));
        }
        left = updates_.size();
        if (left > 0) {
            notify();
        }
        return taken;
    }

    void wait() {
        std::unique_lock lock(mutex_);
        arrived_.wait(lock, [this] { return !updates_.empty(); });
    }

    /// No wake is running, or will run, once this returns.
    void stop_waking() {
        const std::lock_guard lock(mutex_);
        wake_ = nullptr;
    }

private:
    void notify() {
        arrived_.notify_one();
        if (wake_) {
            wake_();
        }
    }

    std::mutex mutex_;
    std::condition_variable arrived_;
    std::deque<QueuedUpdate> updates_;
    std::function<void()> wake_;
};

Generation::Generation(const ServedModel& model, const GenerationRequest& request,
                       std::function<void()> wake, std::size_t readers_bytes)
    : engines_(model.engines),
      choices_(request.choices),
      reservation_(request.requester.reservation()),
      starting_bytes_(starting_bytes(request, engines_.capacity())),
      token_bytes_(scored_token_bytes(request.sampling.top_logprobs)),
      queue_(std::make_shared<UpdateQueue>(std::move(wake))),
      unfinished_(request.prompts.size() * request.choices) {
    reserve(readers_bytes);
    reservation_.set_under_way();

    const Capacity& capacity = engines_.capacity();
    const std::shared_ptr<const Constraint> constraint = with_min_tokens(
        request.constraint, request.min_tokens, request.stop_tokens, capacity.vocab_size);
    const TextDecoder decoder(
        model.tokenizer, {request.stop_tokens, request.stop_strings, request.skip_special_tokens,
                          request.parser, request.min_tokens});
    decoders_.reserve(unfinished_);
    while (decoders_.size() < unfinished_) {
        decoders_.push_back(decoder.sibling());
    }

    std::vector<Engine::Submission> submissions;
    prompts_.resize(request.prompts.size());
    for (std::size_t prompt = 0; prompt < prompts_.size(); ++prompt) {
        const std::size_t tokens = request.prompts[prompt].size();
        usage_.prompt_tokens += static_cast<std::int64_t>(tokens);
        if (request.score_prompt && tokens > 0) {
            prompts_[prompt].scores = std::make_shared<std::vector<ScoredToken>>();
            prompts_[prompt].missing_scores = tokens - 1;
        }
        submissions.push_back({engine_request(request, prompt, constraint, capacity),
                               [queue = queue_, prompt](Update update, double queue_seconds) {
                                   queue->push({prompt, std::move(update), queue_seconds});
                               }});
    }

    request.requester.check_present();
    auto prompt = prompts_.begin();
    for (const Replicas::Ticket ticket : engines_.submit(std::move(submissions), request.replica)) {
        (prompt++)->ticket = ticket;
    }
}

Generation::~Generation() {
    queue_->stop_waking();
    cancel();
}

void Generation::reserve(std::size_t readers_bytes) {
    const std::size_t update_bytes = 2 * sizeof(QueuedUpdate) + token_bytes_;
    const std::size_t needed = starting_bytes_ + readers_bytes + decoders_bytes_ +
                               (unread_updates_ + held_updates_) * update_bytes +
                               static_cast<std::size_t>(usage_.completion_tokens) *
                                   engine_token_bytes(engines_.capacity());
    if (needed > reservation_.bytes() || needed + 2 * kSpareBytes < reservation_.bytes() / 2) {
        reservation_.resize(needed + kSpareBytes, "the answer");
    }
}

std::vector<Delta> Generation::poll() {
    std::vector<Delta> deltas;
    for (QueuedUpdate& queued : queue_->take(unread_updates_)) {
        Prompt& prompt = prompts_[queued.prompt];
        if (prompt.missing_scores == 0 || prompt.loss) {
            decode(std::move(queued), deltas);
        } else if (queued.update.choice == 0) {
            read_scores(std::move(queued), deltas);
        } else {
            prompt.held.push_back(std::move(queued));
            ++held_updates_;
        }
    }
    return deltas;
}

void Generation::read_scores(QueuedUpdate queued, std::vector<Delta>& deltas) {
    Prompt& prompt = prompts_[queued.prompt];
    Update& update = queued.update;
    prompt.missing_scores -= update.prompt_scores.size();
    std::ranges::move(update.prompt_scores, std::back_inserter(*prompt.scores));
    if (prompt.missing_scores > 0) {
        if (!update.finish) {
            return;
        }
        prompt.loss = {.finish = update.finish, .error = update.error, .refusal = update.refusal};
        engines_.cancel(prompt.ticket);
    }

    decode(std::move(queued), deltas);
    held_updates_ -= prompt.held.size();
    for (QueuedUpdate& held : std::exchange(prompt.held, {})) {
        decode(std::move(held), deltas);
    }
}

void Generation::decode(QueuedUpdate queued, std::vector<Delta>& deltas) {
    const Prompt& prompt = prompts_[queued.prompt];
    const int choice = queued.update.choice;
    const int index = static_cast<int>(queued.prompt) * choices_ + choice;
    const bool still_running = !queued.update.finish;
    if (prompt.loss) {
        queued.update = *prompt.loss;
    }

    TextDecoder& decoder = decoders_[index];
    decoders_bytes_ -= decoder.held_bytes(token_bytes_);
    std::optional<Delta> delta = decoder.push(std::move(queued.update));
    decoders_bytes_ += decoder.held_bytes(token_bytes_);
    if (!delta) {
        return;
    }
    if (delta->finish && still_running) {
        engines_.cancel(prompt.ticket.of_choice(choice));
    }
    delta->index = index;
    delta->replica = prompt.ticket.replica;
    if (delta->first) {
        delta->prompt_scores = prompt.scores;
        delta->queue_seconds = queued.queue_seconds;
    }
    account_for(*delta);
    deltas.push_back(std::move(*delta));
}

std::vector<Delta> Generation::wait() {
    std::vector<Delta> deltas;
    while (deltas.empty() && !done()) {
        queue_->wait();
        deltas = poll();
    }
    return deltas;
}

void Generation::cancel() {
    if (!done() && !cancelled_.exchange(true)) {
        for (const Prompt& prompt : prompts_) {
            engines_.cancel(prompt.ticket);
        }
    }
}

void Generation::account_for(const Delta& delta) {
    usage_.completion_tokens += delta.generated;
    usage_.reasoning_tokens += delta.reasoning_tokens;
    if (delta.index % choices_ == 0) {
        usage_.cached_tokens += delta.cached_tokens;
    }
    if (delta.finish) {
        --unfinished_;
    }
}

}  // namespace halfbyte
