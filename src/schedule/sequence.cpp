#include "schedule/sequence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace halfbyte {

Sequence::Sequence(RequestId id, Request request)
    : id_(id),
      tokens_(std::move(request.prompt)),
      prompt_length_(known()),
      max_new_tokens_(request.max_new_tokens),
      stop_tokens_(std::move(request.stop_tokens)),
      sampling_(std::make_shared<const Sampling>(std::move(request.sampling))),
      end_scored_(request.score_prompt ? prompt_length_ - 1 : 0) {}

std::span<const TokenId> Sequence::reusable() const {
    return tokens().first(next_scored_ < end_scored_ ? next_scored_ : known() - 1);
}

int Sequence::lacking() const {
    // Nothing follows the last token of the output, so it needs no KV.
    const int last_needed = prompt_length_ + std::max(max_new_tokens_ - 1, 0);
    return std::min(known() + pending_samples_, last_needed) - planned_;
}

void Sequence::start(int cached) {
    computed_ = cached;
    planned_ = cached;
    cached_tokens_ = cached_tokens_.value_or(cached);
}

PlanEntry Sequence::plan(int rows) {
    PlanEntry entry{.request = id_,
                    .start = planned_,
                    .samples = max_new_tokens_ > 0 && rows == lacking(),
                    .prompt_length = prompt_length_,
                    .sampling = sampling_};
    planned_ += rows;
    pending_samples_ += entry.samples ? 1 : 0;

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

Update Sequence::commit(int rows, OutcomeEntry outcome) {
    computed_ += rows;
    const bool samples = max_new_tokens_ > 0 && computed_ == known();
    ensure(outcome.sampled.size() == (samples ? 1 : 0), "a token is sampled where one was planned");
    if (samples) {
        tokens_.push_back(outcome.sampled.front().id);
        --pending_samples_;
    }

    Update added = update(finish());
    added.prompt_scores = std::move(outcome.scores);
    added.tokens = std::move(outcome.sampled);
    return added;
}

Update Sequence::update(std::optional<Finish> finish) const {
    return {.request = id_, .cached_tokens = cached_tokens_.value_or(0), .finish = finish};
}

std::optional<Finish> Sequence::finish() const {
    if (generated() > 0 && std::ranges::find(stop_tokens_, tokens_.back()) != stop_tokens_.end()) {
        return Finish::stop;
    }
    if (computed_ >= prompt_length_ && generated() == max_new_tokens_) {
        return Finish::length;
    }
    return std::nullopt;
}

}  // namespace halfbyte
