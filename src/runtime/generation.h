#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "engine/replicas.h"
#include "runtime/delta.h"
#include "runtime/request.h"

namespace halfbyte {

class TextDecoder;

/// A prompt counts once, however many choices continue it.
struct Usage {
    std::int64_t prompt_tokens = 0;
    std::int64_t cached_tokens = 0;
    std::int64_t completion_tokens = 0;
    std::int64_t reasoning_tokens = 0;  // of the completion's
};

/// A request running in the engine, read as text. The decoding happens on the reader's thread.
///
///     Generation generation(model, request);
///     while (!generation.done()) {
///         for (const Delta& delta : generation.wait()) { ... }
///     }
///
/// `cancel` is for any thread; the rest is for one thread at a time.
class Generation {
public:
    /// Throws OverBudget as `reserve` does, before any work, or what Replicas::submit throws.
    /// `wake` runs, mostly on the engine's thread, when there is something new to `poll`. It must
    /// neither block nor touch this object.
    Generation(const ServedModel& model, const GenerationRequest& request,
               std::function<void()> wake = {}, std::size_t readers_bytes = 0);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;

    /// Cancels what still runs.
    ~Generation();

    /// Fits the requester's reservation to what this holds by now, with the engine's part, and to
    /// what its reader holds. Throws OverBudget.
    void reserve(std::size_t readers_bytes);

    /// What has arrived, which may be nothing. Of a great deal it is the first part.
    std::vector<Delta> poll();

    /// Blocks until there is a delta. Returns nothing once `done`.
    std::vector<Delta> wait();

    /// Choices that still run end with Finish::cancelled.
    void cancel();

    /// Whether every choice has delivered its last delta.
    bool done() const { return unfinished_ == 0; }
    const Usage& usage() const { return usage_; }

private:
    struct QueuedUpdate;
    struct Prompt;
    class UpdateQueue;

    void read_scores(QueuedUpdate queued, std::vector<Delta>& deltas);
    void decode(QueuedUpdate queued, std::vector<Delta>& deltas);
    void account_for(const Delta& delta);

    Replicas& engines_;
    int choices_;

    Reservation reservation_;
    std::size_t starting_bytes_;
    std::size_t token_bytes_;  // with its scores
    std::size_t decoders_bytes_ = 0;
    std::size_t unread_updates_ = 0;
    std::size_t held_updates_ = 0;

    std::shared_ptr<UpdateQueue> queue_;
    std::vector<Prompt> prompts_;
    std::vector<TextDecoder> decoders_;
    std::atomic<std::size_t> unfinished_;
    std::atomic<bool> cancelled_ = false;
    Usage usage_;
};

}  // namespace halfbyte
