#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "base/constraint.h"
#include "base/sampling.h"

namespace halfbyte {

enum class RequestId : std::uint64_t {};

/// The choices of one request have ids in a row, and each runs and ends by itself.
inline RequestId id_of_choice(RequestId first, int choice) {
    return RequestId{static_cast<std::uint64_t>(first) + choice};
}

/// One prompt to continue. Every protocol and command comes down to this.
struct Request {
    std::vector<TokenId> prompt;
    Sampling sampling;
    int max_new_tokens = 0;                        // 0 only reads (and may score) the prompt
    std::vector<TokenId> stop_tokens;              // the one that ends the output is delivered too
    bool score_prompt = false;                     // the first choice alone gets the scores
    std::shared_ptr<const Constraint> constraint;  // on the output; may be null
    std::string cache_scope;  // it shares cached pages only with requests that have the same
    std::string tenant;       // tenants get equal shares
    int choices = 1;          // they share one prefill, and count up from `sampling.choice`
};

enum class Finish { stop, length, cancelled, error };

/// What one step added to a request.
struct Update {
    RequestId request{};
    int choice = 0;
    std::vector<ScoredToken> prompt_scores;  // in order from the second token, each exactly once
    std::vector<ScoredToken> tokens;
    int drafts = 0;         // that the step verified; every token but the last was one of them
    int cached_tokens = 0;  // of the prompt, served by the prefix cache at first admission
    std::optional<Finish> finish;  // set in the last update, and only there
    std::string error;

    /// The Error, if it is no fault of the engine, as when the masks outrun a limit.
    std::exception_ptr refusal;
};

}  // namespace halfbyte
