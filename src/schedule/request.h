#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/sampling.h"
#include "schedule/constraint.h"

namespace halfbyte {

enum class RequestId : std::uint64_t {};

/// One prompt to continue once. Every protocol and command comes down to this.
struct Request {
    std::vector<TokenId> prompt;
    Sampling sampling;
    int max_new_tokens = 0;            // 0 only reads (and may score) the prompt
    std::vector<TokenId> stop_tokens;  // the one that ends the output is delivered too
    bool score_prompt = false;
    std::shared_ptr<const Constraint> constraint;  // on the output; may be null
    std::string cache_scope;  // it shares cached pages only with requests that have the same
};

enum class Finish { stop, length, cancelled, error };

/// What one step added to a request.
struct Update {
    RequestId request{};
    std::vector<ScoredToken> prompt_scores;  // in order from the second token, each exactly once
    std::vector<ScoredToken> tokens;
    int drafts = 0;         // that the step verified; every token but the last was one of them
    int cached_tokens = 0;  // of the prompt, served by the prefix cache at first admission
    std::optional<Finish> finish;  // set in the last update, and only there
    std::string error;
};

}  // namespace halfbyte
