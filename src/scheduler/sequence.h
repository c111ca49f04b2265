#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/mask_job.h"
#include "scheduler/ngram_index.h"
#include "scheduler/scoped_tokens.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

/// One choice's tokens, and how far the steps have got through them. It knows nothing of pages.
///
/// There is no prefill or decode mode: some tokens lack KV, and the row that gives the last of them
/// its KV samples one more.
class Sequence {
public:
    Sequence(RequestId id, std::shared_ptr<const Request> request, int choice, DraftMethod method);

    RequestId id() const { return id_; }
    const Request& request() const { return *request_; }

    /// The prompt and the committed output.
    std::span<const TokenId> tokens() const { return tokens_.empty() ? request_->prompt : tokens_; }
    ScopedTokens text() const { return {tokens(), request_->cache_scope}; }
    int prompt_length() const { return prompt_length_; }
    int generated() const { return known() - prompt_length_; }

    /// The tokens whose KV may come from the cache, because no sample or score needs their rows.
    ScopedTokens reusable() const;

    /// Positions with KV: now, and once the steps in flight have run. Of those steps' drafts,
    /// `planned` counts none, and `slack` all.
    int computed() const { return computed_; }
    int planned() const { return planned_; }
    int slack() const { return slack_; }
    bool in_flight() const { return planned_ > computed_; }

    /// The most that `computed` has ever been.
    int furthest() const { return furthest_; }

    /// How many more rows it has tokens for.
    int lacking() const;

    /// Those that can be planned now: the one that samples needs its mask.
    int ready() const;

    /// Begins, or begins again, with KV for the first `cached` tokens and no step in flight.
    void start(int cached);

    /// The next `rows` rows. Their request slot and pages are the caller's to add.
    PlanEntry plan(int rows);

    /// Up to `most` drafts to follow `entry`, which is the last that was planned. Those
    /// that are known end before one that the constraint forbids.
    std::vector<TokenId> drafts_after(const PlanEntry& entry, int most);

    /// How many drafts for the next step could still be of use, after `entry` and its `drafts`.
    int room_for_next_drafts(const PlanEntry& entry, int drafts) const;

    /// Adds drafts to verify, and asks for new ones.
    void speculate(PlanEntry& entry, std::span<const TokenId> drafts, int next_drafts);

    /// Asks for the MTP layer's entries, unless they can wait: each pass reads its projection.
    void plan_mtp_entries(PlanEntry& entry, bool at_once);

    /// Makes the masks for its next token and for up to so many drafts. Call it once each time
    /// that `lacks_masks` becomes true.
    MaskJob mask_job(int drafts);
    bool lacks_masks() const { return matching_ && masks_.empty(); }

    /// Returns its last update if the result is a failure.
    std::optional<Update> take(MaskResult result);

    /// For the oldest rows in flight, which end with so many drafts.
    std::vector<SharedMask> late_masks(int drafts) const;

    /// Takes the output of the oldest rows in flight, which end with so many drafts.
    Update commit(int rows, int drafts, OutputEntry output);

    /// An update that adds nothing.
    Update update(std::optional<Finish> finish = std::nullopt) const;

private:
    /// Stops the matcher's work when the sequence is gone.
    struct Matching {
        ~Matching() { ending.request_stop(); }

        std::stop_source ending;
        std::shared_ptr<Matcher> matcher;
        int read = 0;  // tokens of the output that jobs were given
    };

    int known() const { return static_cast<int>(tokens().size()); }
    int longest() const { return prompt_length_ + max_new_tokens_; }
    std::vector<TokenId> propose_drafts(int most);
    std::size_t count_allowed(std::span<const ScoredToken> sampled) const;
    bool is_stop(const ScoredToken& token) const;
    std::optional<Finish> finish(std::span<const ScoredToken> sampled) const;
    Update dead_end() const;

    RequestId id_;
    std::shared_ptr<const Request> request_;
    int choice_;
    int prompt_length_;
    int max_new_tokens_;

    // Both are empty until they are needed, so a choice that waits costs little.
    std::vector<TokenId> tokens_;
    std::shared_ptr<const Sampling> sampling_;

    std::unique_ptr<Matching> matching_;  // if the output is constrained
    std::vector<SharedMask> masks_;       // for its next token, and after each of its drafts

    int furthest_ = 0;
    int computed_ = 0;
    int planned_ = 0;
    int pending_samples_ = 0;  // planned and not yet committed
    int next_scored_ = 0;      // positions from here to `end_scored_` have yet to be scored
    int end_scored_;
    std::optional<int> cached_tokens_;  // at the first start

    DraftMethod method_;
    int slack_ = 0;
    NgramIndex ngrams_;
    std::vector<TokenId> mtp_drafts_;  // of the last step to commit
    int promised_drafts_ = 0;          // by the last to be planned
    int mtp_filled_ = 0;               // as `planned_`, for the MTP layer's cache
    bool must_replay_ = false;
};

}  // namespace halfbyte
