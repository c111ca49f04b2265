#pragma once

#include <memory>
#include <span>
#include <string>

#include "runtime/generation.h"
#include "server/http/http.h"
#include "server/lazy_text.h"

namespace halfbyte {

class Metrics;
class WorkerPool;

/// How a protocol words the answer to one request. It never sees a delta that failed. Each text is
/// taken whole before the next is asked for, and may refer to the format and to the deltas.
class ReplyFormat {
public:
    /// What it needs of `Delta::tokens`.
    enum class Tokens { hidden, ids, scored };

    struct Traits {
        Tokens tokens = Tokens::hidden;
        bool repeats = false;         // each event has all of its choice so far
        std::size_t token_bytes = 0;  // that it keeps of each token, where that is much
    };

    virtual ~ReplyFormat() = default;

    virtual Traits traits() const { return {}; }

    /// The memory that it holds, or is sure to come to hold. Quick.
    virtual std::size_t held_bytes() const { return 0; }

    /// Unstreamed: each choice's deltas, joined.
    virtual LazyText body(std::span<const Delta> choices, const Usage& usage) const = 0;
    virtual HttpResponse error(const ApiError& error) const = 0;

    /// Streamed: server-sent events. One of the last two ends the stream.
    virtual LazyText events(const Delta& delta) = 0;
    virtual LazyText closing_events(const Usage& usage) = 0;
    virtual LazyText error_events(const ApiError& error) = 0;
};

/// For an answer, or for a call in one.
std::string random_id(std::string_view prefix);

/// What a protocol's adapter makes of a request.
struct Call {
    GenerationRequest request;
    bool stream = false;
    std::unique_ptr<ReplyFormat> format;
    bool metered = true;
};

struct ReplyContext {
    const ServedModel& model;
    Metrics& metrics;
    WorkerPool& writers;
    std::string client;   // whose turn the writers take
    int stream_interval;  // the tokens that a chunk waits for, but for the first and the last
};

/// Submits the call and returns; `writers` send the answer as it comes. The call is cancelled if
/// the client leaves. Throws, having sent nothing, if the engine does not take it, or the
/// answer does not fit the budget.
void start_reply(const ReplyContext& context, Call call, const std::shared_ptr<Exchange>& exchange,
                 std::chrono::steady_clock::time_point arrival);

}  // namespace halfbyte
