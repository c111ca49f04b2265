#include "scheduler/sequence.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/error.h"

namespace halfbyte {

Sequence::Sequence(RequestId id, std::shared_ptr<const Request> request, int choice,
                   DraftMethod method)
    : id_(id),
      request_(std::move(request)),
      choice_(choice),
      prompt_length_(static_cast<int>(request_->prompt.size())),
      max_new_tokens_(request_->max_new_tokens),
      end_scored_(request_->score_prompt && choice == 0 ? prompt_length_ - 1 : 0),
      method_(method) {
    if (request_->constraint && max_new_tokens_ > 0) {
        matching_ = std::make_unique<Matching>();
        matching_->matcher = request_->constraint->start(matching_->ending.get_token());
    }
}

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

int Sequence::ready() const {
    // While a sample is pending, so are the masks, which come late.
    return std::max(0, lacking() - (lacks_masks() && pending_samples_ == 0 ? 1 : 0));
}

void Sequence::start(int cached) {
    if (!sampling_) {
        Sampling own = request_->sampling;
        own.choice += choice_;
        sampling_ = std::make_shared<const Sampling>(std::move(own));
    }

    // The next MTP entry is made from the last cached token's state, which no page holds.
    must_replay_ = method_ == DraftMethod::mtp && cached > 0;
    computed_ = must_replay_ ? cached - 1 : cached;
    planned_ = computed_;
    pending_samples_ = 0;
    slack_ = 0;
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
                    .awaits_masks = matching_ && pending_samples_ > 0,
                    .slack = slack_,
                    .replays = std::exchange(must_replay_, false)};
    planned_ += rows;
    pending_samples_ += entry.samples ? 1 : 0;
    if (matching_ && entry.samples && !entry.awaits_masks) {
        entry.masks = {masks_.front()};
    }

    const std::span<const TokenId> text = tokens();
    entry.tokens.reserve(rows);
    for (int position = entry.start; position < planned_; ++position) {
        entry.tokens.push_back(position < known() ? text[position] : kPendingToken);
    }

    const int first_scored = std::max(entry.start, next_scored_);
    const int end_scored = std::min(planned_, end_scored_);
    if (first_scored < end_scored) {
        entry.first_scored_row = first_scored - entry.start;
        entry.targets.assign(text.begin() + first_scored + 1, text.begin() + end_scored + 1);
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

    return propose_drafts(matching_ ? std::min(most, static_cast<int>(masks_.size()) - 1) : most);
}

/// Asking for fewer gives the first of the same.
std::vector<TokenId> Sequence::propose_drafts(int most) {
    std::vector<TokenId> drafts =
        method_ == DraftMethod::ngram ? ngrams_.propose(tokens(), most) : mtp_drafts_;
    drafts.resize(std::min<std::ptrdiff_t>(most, std::ssize(drafts)));
    return drafts;
}

int Sequence::room_for_next_drafts(const PlanEntry& entry, int drafts) const {
    if (!entry.samples || method_ != DraftMethod::mtp) {
        return 0;
    }
    // This step adds a token at least, the last needs no draft, and no row may pass the end.
    return std::max(0, longest() - entry.end() - entry.slack - std::max(2, drafts));
}

void Sequence::speculate(PlanEntry& entry, std::span<const TokenId> drafts, int next_drafts) {
    entry.tokens.insert(entry.tokens.end(), drafts.begin(), drafts.end());
    entry.drafts = static_cast<int>(drafts.size());
    entry.next_drafts = next_drafts;
    if (!entry.masks.empty() && !drafts.empty()) {
        entry.masks.assign(masks_.begin(), masks_.begin() + 1 + entry.drafts);
    }
    slack_ += entry.drafts;
    promised_drafts_ = next_drafts;
}

void Sequence::plan_mtp_entries(PlanEntry& entry, bool at_once) {
    const int missing = entry.end() - mtp_filled_;
    if (at_once || entry.is_chain() || missing >= kKeptStates) {
        entry.mtp_entries = missing;
        mtp_filled_ = planned_;
    } else {
        entry.kept_states = entry.start - mtp_filled_ + 1;
    }
}

MaskJob Sequence::mask_job(int drafts) {
    const auto unread = tokens().subspan(prompt_length_ + matching_->read);
    matching_->read = generated();
    const std::uint64_t first_choice = static_cast<std::uint64_t>(id_) - choice_;
    return {.request = id_,
            .client = request_->tenant.empty() ? std::to_string(first_choice) : request_->tenant,
            .matcher = matching_->matcher,
            .ended = matching_->ending.get_token(),
            .tokens = {unread.begin(), unread.end()},
            .drafts = propose_drafts(generated() > 0 ? drafts : 0)};
}

std::optional<Update> Sequence::take(MaskResult result) {
    if (result.error) {
        Update failure = update(Finish::error);
        failure.error = std::move(*result.error);
        failure.refusal = result.refusal;
        return failure;
    }
    masks_ = std::move(result.masks);
    return masks_.empty() ? std::optional(dead_end()) : std::nullopt;
}

std::vector<SharedMask> Sequence::late_masks(int drafts) const {
    // The rows after a forbidden draft need none: its own mask rejects it.
    std::vector<SharedMask> masks = masks_;
    masks.resize(1 + drafts);
    return masks;
}

Update Sequence::commit(int rows, int drafts, OutputEntry output) {
    computed_ += rows - drafts;
    std::vector<ScoredToken>& sampled = output.sampled;
    const bool samples = max_new_tokens_ > 0 && computed_ == known();
    ensure(sampled.empty() != samples && std::ssize(sampled) <= 1 + drafts,
           "tokens are sampled where they were planned");

    if (const auto stop = std::ranges::find_if(sampled, std::bind_front(&Sequence::is_stop, this));
        stop != sampled.end()) {
        sampled.erase(stop + 1, sampled.end());
    }
    const std::size_t allowed = count_allowed(sampled);
    const bool stuck = allowed < sampled.size();
    sampled.resize(allowed);
    if (samples) {
        if (tokens_.empty()) {
            tokens_.reserve(prompt_length_ + std::min(max_new_tokens_, prompt_length_ / 8 + 16));
            tokens_.assign(request_->prompt.begin(), request_->prompt.end());
        }
        std::ranges::transform(sampled, std::back_inserter(tokens_), &ScoredToken::id);
        masks_.clear();

        // What rejected rows wrote is simply written over.
        const int accepted = static_cast<int>(sampled.size()) - 1;
        computed_ += accepted;
        planned_ += accepted;
        mtp_filled_ += accepted;
        slack_ -= drafts;
        --pending_samples_;
    }
    furthest_ = std::max(furthest_, computed_);
    mtp_drafts_.clear();
    for (const ScoredToken& draft : output.drafts) {
        mtp_drafts_.push_back(draft.id);
    }

    Update added = stuck ? dead_end() : update(finish(sampled));
    added.prompt_scores = std::move(output.scores);
    added.tokens = std::move(sampled);
    added.drafts = drafts;
    return added;
}

Update Sequence::update(std::optional<Finish> finish) const {
    return {.request = id_,
            .choice = choice_,
            .cached_tokens = cached_tokens_.value_or(0),
            .finish = finish};
}

/// A draft that the device made may have led to a place with no mask.
std::size_t Sequence::count_allowed(std::span<const ScoredToken> sampled) const {
    for (std::size_t i = 0; matching_ && i < sampled.size(); ++i) {
        if (i == masks_.size() || !allows(masks_[i], sampled[i].id)) {
            return i;
        }
    }
    return sampled.size();
}

Update Sequence::dead_end() const {
    Update failure = update(Finish::error);
    failure.error = "no token of the model's vocabulary can continue the constrained output";
    failure.refusal = std::make_exception_ptr(Error(failure.error));
    return failure;
}

bool Sequence::is_stop(const ScoredToken& token) const {
    return std::ranges::find(request_->stop_tokens, token.id) != request_->stop_tokens.end();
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
