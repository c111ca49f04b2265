#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "schedule/plan.h"

namespace halfbyte {

/// A request's tokens, and how far the steps have got through them. It knows nothing of pages.
///
/// There is no prefill or decode mode: some tokens lack KV, and the row that gives the last of them
/// its KV samples one more.
class Sequence {
public:
    Sequence(RequestId id, Request request);

    /// The prompt and the committed output.
    std::span<const TokenId> tokens() const { return tokens_; }
    std::span<const TokenId> prompt() const { return tokens().first(prompt_length_); }

    /// The tokens whose KV may come from the cache, because no sample or score needs their rows.
    std::span<const TokenId> reusable() const;

    /// Positions with KV: now, and once the steps in flight have run.
    int computed() const { return computed_; }
    int planned() const { return planned_; }
    bool in_flight() const { return planned_ > computed_; }

    /// How many more rows could be planned now.
    int lacking() const;

    /// Begins, or begins again after a preemption, with KV for the first `cached` tokens.
    void start(int cached);

    /// The next `rows` rows. Their seat and pages are the caller's to add.
    PlanEntry plan(int rows);

    /// Takes the outcome of the oldest rows in flight.
    Update commit(int rows, OutcomeEntry outcome);

    /// An update that adds nothing.
    Update update(std::optional<Finish> finish = std::nullopt) const;

private:
    int known() const { return static_cast<int>(tokens_.size()); }
    int generated() const { return known() - prompt_length_; }
    std::optional<Finish> finish() const;

    RequestId id_;
    std::vector<TokenId> tokens_;
    int prompt_length_;
    int max_new_tokens_;
    std::vector<TokenId> stop_tokens_;
    std::shared_ptr<const Sampling> sampling_;

    int computed_ = 0;
    int planned_ = 0;
    int pending_samples_ = 0;  // planned and not yet committed
    int next_scored_ = 0;      // positions from here to `end_scored_` have yet to be scored
    int end_scored_;
    std::optional<int> cached_tokens_;  // at the first start
};

}  // namespace halfbyte
