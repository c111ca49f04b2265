#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "grammar/output_rules.h"
#include "server/generation.h"
#include "server/http.h"

namespace halfbyte {

class Metrics;
class WorkerPool;

/// How a protocol words the answer to one request. It never sees a delta that failed.
class ReplyFormat {
public:
    virtual ~ReplyFormat() = default;

    /// Unstreamed: each choice's deltas, joined.
    virtual std::string body(std::span<const Delta> choices, const Usage& usage) const = 0;
    virtual HttpResponse error(const ApiError& error) const = 0;

    /// Streamed: server-sent events. One of the last two ends the stream.
    virtual std::string events(const Delta& delta) = 0;
    virtual std::string closing_events(const Usage& usage) = 0;
    virtual std::string error_events(const ApiError& error) = 0;
};

/// What a protocol's adapter makes of a request.
struct Call {
    GenerationRequest request;
    bool stream = false;
    std::unique_ptr<ReplyFormat> format;
    std::optional<OutputRules> rules;  // to be compiled into the request's constraint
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
/// the client leaves. Throws, having sent nothing, if the engine does not take it.
void start_reply(const ReplyContext& context, Call call, const std::shared_ptr<Exchange>& exchange,
                 std::chrono::steady_clock::time_point arrival);

}  // namespace halfbyte
