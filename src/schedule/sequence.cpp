#include "schedule/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace halfbyte {

Sequence::Sequence(RequestId id, Request request, DraftMethod method)
    : id_(id),
      tokens_(std::move(request.prompt)),
      cache_scope_(std::move(request.cache_scope)),
      prompt_length_(known()),
      max_new_tokens_(request.max_new_tokens),
      stop_tokens_(std::move(request.stop_tokens)),
      sampling_(std::make_shared<const Sampling>(std::move(request.sampling))),
      matcher_(request.constraint ? request.constraint->start() : nullptr),
      end_scored_(request.score_prompt ? prompt_length_ - 1 : 0),
      method_(method) {}

ScopedTokens Sequence::reusable() const {
    return text().first(next_scored_ < end_scored_ ? next_scored_ : known() - 1);
}

int Sequence::lacking() const {
    // Only the MTP layer leaves on the device how many drafts were accepted.
    if (slack_ > 0 && method_ != DraftMethod::mtp) {
        return 0;
    }
    // Nothing follows the last token of the output, so it needs no KV.
    const int last_needed = prompt_length_ + std::max(max_new_tokens_ - 1, 0);
    return std::max(0, std::min(known() + pending_samples_, last_needed - slack_) - planned_);
}

void Sequence::start(int cached) {
    // The next MTP entry is made from the last cached token's state, which no page holds.
    must_replay_ = method_ == DraftMethod::mtp && cached > 0;
    computed_ = must_replay_ ? cached - 1 : cached;
    planned_ = computed_;
    cached_tokens_ = cached_tokens_.value_or(cached);

    mtp_filled_ = std::max(cached, 1);  // the first position has no entry
    mtp_drafts_.clear();
}

PlanEntry Sequence::plan(int rows) {
    PlanEntry entry{.request = id_,
                    .start = planned_,
                    .samples = max_new_tokens_ > 0 && rows == lacking(),
                    .prompt_length = prompt_length_,
                    .sampling = sampling_,
                    .awaits_masks = matcher_ && pending_samples_ > 0,
                    .slack = slack_,
                    .replays = std::exchange(must_replay_, false)};
    planned_ += rows;
    pending_samples_ += entry.samples ? 1 : 0;
    if (matcher_ && entry.samples && !entry.awaits_masks) {
        entry.masks = matcher_->masks({});
    }

    entry.tokens.reserve(rows);
    for (int position = entry.start; position < planned_; ++position) {
        entry.tokens.push_back(position < known() ? tokens_[position] : kPendingToken);
    }

    const int first_scored = std::max(entry.start, next_scored_);
    const int end_scored = std::min(planned_, end_scored_);
    if (first_scored < end_scored) {
        entry.first_scored_row = first_scored - entry.start;
        entry.targets.assign(tokens_.begin() + first_scored + 1, tokens_.begin() + end_scored + 1);
        next_scored_ = end_scored;
    }
    return entry;
}

std::vector<TokenId> Sequence::drafts_after(const PlanEntry& entry, int most) {
    if (!entry.samples || entry.start < prompt_length_ || entry.tokens.size() > 1) {
        return {};
    }
    most = std::min(most, longest() - entry.end() - entry.slack - 1);
    if (entry.tokens.front() == kPendingToken) {
        std::vector<TokenId> pending(std::min(most, promised_drafts_), kPendingToken);
        return pending;
    }

    std::vector<TokenId> drafts =
        method_ == DraftMethod::ngram ? ngrams_.propose(tokens_, most) : mtp_drafts_;
    drafts.resize(std::min<std::ptrdiff_t>(most, std::ssize(drafts)));
    if (matcher_) {
        drafts.resize(matcher_->masks(drafts).size() - 1);
    }
    return drafts;
}

int Sequence::room_for_next_drafts(const PlanEntry& entry, int drafts) const {
    if (!entry.samples || method_ != DraftMethod::mtp) {
        return 0;
    }
    // This step adds a token at least, the last needs no guess, and no row may pass the end.
    return std::max(0, longest() - entry.end() - entry.slack - std::max(2, drafts));
}

void Sequence::speculate(PlanEntry& entry, std::span<const TokenId> drafts, int next_drafts) {
    entry.tokens.insert(entry.tokens.end(), drafts.begin(), drafts.end());
    entry.drafts = static_cast<int>(drafts.size());
    entry.next_drafts = next_drafts;
    if (!entry.masks.empty() && !drafts.empty()) {
        entry.masks = matcher_->masks(drafts);
    }
    slack_ += entry.drafts;
    promised_drafts_ = next_drafts;
}

void Sequence::plan_mtp_entries(PlanEntry& entry, bool completes_page) {
    const int missing = entry.end() - mtp_filled_;
    if (completes_page || entry.is_chain() || missing >= kKeptStates) {
        entry.mtp_entries = missing;
        mtp_filled_ = planned_;
    } else {
        entry.kept_states = entry.start - mtp_filled_ + 1;
    }
}

std::vector<SharedMask> Sequence::late_masks(int drafts) {
    // The rows after a forbidden draft need none: its own mask rejects it.
    std::vector<SharedMask> masks = matcher_->masks(std::span(mtp_drafts_).first(drafts));
    masks.resize(1 + drafts);
    return masks;
}

Update Sequence::commit(int rows, int drafts, OutcomeEntry outcome) {
    computed_ += rows - drafts;
    std::vector<ScoredToken>& sampled = outcome.sampled;
    const bool samples = max_new_tokens_ > 0 && computed_ == known();
    ensure(sampled.empty() != samples && std::ssize(sampled) <= 1 + drafts,
           "tokens are sampled where they were planned");

    bool stuck = false;
    for (std::size_t i = 0; i < sampled.size(); ++i) {
        tokens_.push_back(sampled[i].id);
        stuck = matcher_ && !matcher_->advance(sampled[i].id);
        if (stuck || is_stop(sampled[i])) {
            sampled.resize(i + 1);
        }
    }
    if (samples) {
        // What rejected rows wrote is simply written over.
        const int accepted = static_cast<int>(sampled.size()) - 1;
        computed_ += accepted;
        planned_ += accepted;
        mtp_filled_ += accepted;
        slack_ -= drafts;
        --pending_samples_;
    }
    mtp_drafts_.clear();
    for (const ScoredToken& draft : outcome.drafts) {
        mtp_drafts_.push_back(draft.id);
    }

    Update added = update(stuck ? Finish::error : finish(sampled));
    if (stuck) {
        added.error = "no token of the model's vocabulary can continue the constrained output";
        sampled.pop_back();
    }
    added.prompt_scores = std::move(outcome.scores);
    added.tokens = std::move(sampled);
    added.drafts = drafts;
    return added;
}

Update Sequence::update(std::optional<Finish> finish) const {
    return {.request = id_, .cached_tokens = cached_tokens_.value_or(0), .finish = finish};
}

bool Sequence::is_stop(const ScoredToken& token) const {
    return std::ranges::find(stop_tokens_, token.id) != stop_tokens_.end();
}

std::optional<Finish> Sequence::finish(std::span<const ScoredToken> sampled) const {
    if (!sampled.empty() && is_stop(sampled.back())) {
        return Finish::stop;
    }
    if (computed_ >= prompt_length_ && generated() == max_new_tokens_) {
        return Finish::length;
    }
    return std::nullopt;
}

}  // namespace halfbyte
