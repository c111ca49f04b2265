#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/request.h"
#include "scheduler/speculation.h"
#include "text/output/output_part.h"

namespace halfbyte {

struct OutputToken {
    ScoredToken score;
    std::size_t offset = 0;  // how many characters of the choice's text come before it
};

/// What one choice has gained. A choice's first delta comes with its first token, or its end.
struct Delta {
    int index = 0;  // prompt * choices + choice
    int replica = 0;
    std::string text;   // of the answer, in whole characters; empty while they are held back
    OutputParts parts;  // the same text, in its place among the reasoning and the calls

    /// The tokens behind the text, and the end token. Those wholly inside a stop string are left
    /// out, so tokens are held back along with their text.
    std::vector<OutputToken> tokens;
    int generated = 0;         // new tokens for the usage, shown or not
    int reasoning_tokens = 0;  // of those
    DraftCounts drafts;

    bool first = false;  // the next three are set in the first delta alone
    std::shared_ptr<const std::vector<ScoredToken>> prompt_scores;  // if they were asked for
    int cached_tokens = 0;
    double queue_seconds = 0;

    std::optional<Finish> finish;  // set in the last delta, and only there
    bool called = false;           // it ended its turn with a call that is whole
    std::string stop_string;       // the one that ended the text, if any did
    std::string error;
    std::exception_ptr refusal;  // as in `Update`

    /// Joins a choice's deltas into one.
    void append(Delta next);
};

}  // namespace halfbyte
