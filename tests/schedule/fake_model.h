#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <set>
#include <vector>

#include "base/counter_rng.h"
#include "schedule/scheduler.h"

namespace halfbyte {

/// All the updates of one request, joined.
struct Answer {
    std::vector<ScoredToken> prompt_scores;
    std::vector<ScoredToken> tokens;
    std::optional<Finish> finish;

    void add(const Update& update) {
        EXPECT_FALSE(finish) << "an update came after the last";
        prompt_scores.insert(prompt_scores.end(), update.prompt_scores.begin(),
                             update.prompt_scores.end());
        tokens.insert(tokens.end(), update.tokens.begin(), update.tokens.end());
        finish = update.finish;
    }

    bool operator==(const Answer&) const = default;
};

/// A model whose KV at each position is a hash of the tokens up to there. Each row reads every
/// earlier slot and checks it, and its results depend on the hash, so no wrong page goes unseen.
/// Its MTP layer checks the states that it is given and the entries that it reads in the same way.
class FakeModel {
public:
    static constexpr int kVocabSize = 4;  // small, so that prefixes repeat by chance

    explicit FakeModel(const SchedulerOptions& options)
        : page_size_(options.page_size),
          slots_(options.pages * options.page_size),
          seats_(options.max_running),
          has_mtp_(options.speculation.method == DraftMethod::mtp) {}

    /// The right answer, found with no scheduler and no pages.
    static Answer solo(const Request& request) {
        Answer answer{.finish = Finish::length};
        std::uint64_t hash = kNoTokens;
        for (const TokenId token : request.prompt) {
            if (request.score_prompt && hash != kNoTokens) {
                answer.prompt_scores.push_back(score(hash, token));
            }
            hash = extend(hash, token);
        }
        const auto matcher = request.constraint ? request.constraint->start({}) : nullptr;
        while (std::ssize(answer.tokens) < request.max_new_tokens) {
            const SharedMask mask = matcher ? matcher->masks({}).front() : nullptr;
            const TokenId token =
                answer.tokens.emplace_back(sample(hash, request.sampling, mask)).id;
            EXPECT_TRUE(!matcher || matcher->advance(token));
            if (std::ranges::count(request.stop_tokens, token) > 0) {
                answer.finish = Finish::stop;
                break;
            }
            hash = extend(hash, token);
        }
        return answer;
    }

    /// From now on this request's rows write rubbish, and their logits are not finite.
    void spoil(RequestId request) { spoiled_.insert(request); }

    Outcome run(const Plan& plan, const LateMasks& masks = {}) {
        Outcome outcome;
        for (PlanEntry entry : plan.entries) {
            if (entry.awaits_masks) {
                entry.masks = masks.at(outcome.entries.size());
            }
            outcome.entries.push_back(spoiled_.contains(entry.request) ? ruin(entry)
                                                                       : run(settled(entry)));
        }
        outcome.seconds = 1 + 0.01 * static_cast<double>(plan.entries.front().tokens.size());
        return outcome;
    }

private:
    static constexpr std::uint64_t kNoTokens = 1;

    struct Slot {
        TokenId token = 0;
        std::uint64_t hash = 0;
        std::uint64_t mtp_hash = 0;
    };

    /// What a device keeps of a sequence from one step to the next.
    struct Seat {
        std::vector<TokenId> tokens;  // the last sample, and the drafts
        int position = 0;             // of the first of those
        std::vector<std::uint64_t> kept_states;
    };

    static std::uint64_t extend(std::uint64_t hash, TokenId token) {
        return CounterRng(hash).bits(token);
    }

    static ScoredToken score(std::uint64_t hash, TokenId token) {
        return {.id = token, .logprob = -static_cast<float>(hash % 1'000'003)};
    }

    static ScoredToken sample(std::uint64_t hash, const Sampling& sampling,
                              const SharedMask& mask = nullptr) {
        const std::uint64_t bits = CounterRng(hash).fork(sampling.seed).bits(sampling.choice);
        auto token = static_cast<TokenId>(bits % kVocabSize);
        while (mask && (mask->front() >> token & 1) == 0) {
            token = (token + 1) % kVocabSize;
        }
        return score(hash, token);
    }

    /// With what the host did not know.
    PlanEntry settled(PlanEntry entry) const {
        const Seat& seat = seats_.at(entry.seat);
        for (std::size_t row = 0; row < entry.tokens.size(); ++row) {
            if (entry.tokens[row] == kPendingToken) {
                entry.tokens[row] = seat.tokens.at(row);
            }
        }
        if (entry.slack > 0) {
            EXPECT_TRUE(entry.start <= seat.position && seat.position <= entry.start + entry.slack);
            entry.start = seat.position;
        }
        return entry;
    }

    Slot& slot(const PlanEntry& entry, int position) {
        const int page = static_cast<int>(entry.pages.at(position / page_size_));
        return slots_.at(page * page_size_ + position % page_size_);
    }

    std::uint64_t read_prefix(const PlanEntry& entry) {
        std::uint64_t hash = kNoTokens;
        for (int position = 0; position < entry.start; ++position) {
            const Slot& read = slot(entry, position);
            hash = extend(hash, read.token);
            if (read.hash != hash) {
                ADD_FAILURE() << "position " << position << " holds another sequence's KV";
                break;
            }
        }
        return hash;
    }

    OutcomeEntry run(const PlanEntry& entry) {
        OutcomeEntry outcome;
        std::vector<std::uint64_t> states;
        std::uint64_t hash = read_prefix(entry);
        const int rows = entry.end() - entry.start;
        bool accepting = entry.samples;

        for (int row = 0; row < rows; ++row) {
            const TokenId token = entry.tokens[row];
            hash = states.emplace_back(extend(hash, token));
            Slot& own = slot(entry, entry.start + row);
            if (row == 0 && entry.replays) {
                EXPECT_EQ(own.hash, hash);
            } else {
                own = {token, hash, own.mtp_hash};
            }

            const int target = row - entry.first_scored_row;
            if (target >= 0 && target < std::ssize(entry.targets)) {
                outcome.scores.push_back(score(hash, entry.targets[target]));
            }
            accepting =
                accepting && (outcome.sampled.empty() || outcome.sampled.back().id == token);
            if (accepting && row >= rows - 1 - entry.drafts) {
                const SharedMask mask =
                    entry.masks.empty() ? nullptr : entry.masks.at(outcome.sampled.size());
                outcome.sampled.push_back(sample(hash, *entry.sampling, mask));
                seats_.at(entry.seat).tokens = {outcome.sampled.back().id};
                seats_.at(entry.seat).position = entry.start + row + 1;
            }
        }
        if (has_mtp_) {
            make_mtp_entries(entry, states);
            draft(entry, outcome);
        }
        return outcome;
    }

    void make_mtp_entries(const PlanEntry& entry, const std::vector<std::uint64_t>& states) {
        Seat& seat = seats_.at(entry.seat);
        std::vector<std::uint64_t>& kept = seat.kept_states;
        const int first = entry.end() - entry.mtp_entries;
        for (int position = first; position < entry.end(); ++position) {
            const int row = position - 1 - entry.start;
            const std::uint64_t state = row >= 0 ? states[row] : kept.at(position - first);
            slot(entry, position).mtp_hash = extend(state, slot(entry, position).token);
        }

        if (entry.is_chain()) {
            kept = {states.at(seat.position - 1 - entry.start)};
        } else if (entry.mtp_entries > 0) {
            kept = {states.back()};
        } else {
            kept.resize(entry.kept_states);
            kept.insert(kept.end(), states.begin(), states.end());
            EXPECT_LE(std::ssize(kept), kKeptStates);
        }
    }

    /// Three drafts in four are right.
    void draft(const PlanEntry& entry, OutcomeEntry& outcome) {
        if (entry.next_drafts == 0) {
            return;
        }
        const int end = entry.end() - entry.drafts + static_cast<int>(outcome.sampled.size()) - 1;
        for (int position = 1; position < end; ++position) {
            ASSERT_EQ(slot(entry, position).mtp_hash, slot(entry, position).hash) << position;
        }
        std::uint64_t hash = slot(entry, end - 1).hash;
        TokenId token = outcome.sampled.back().id;
        for (int step = 0; step < entry.next_drafts; ++step) {
            slot(entry, end + step) = {};
            hash = extend(hash, token);
            token = (sample(hash, *entry.sampling).id + (hash % 4 == 0 ? 1 : 0)) % kVocabSize;
            outcome.drafts.push_back({token});
            seats_.at(entry.seat).tokens.push_back(token);
        }
    }

    OutcomeEntry ruin(const PlanEntry& entry) {
        for (int row = entry.replays ? 1 : 0; row < std::ssize(entry.tokens); ++row) {
            slot(entry, entry.start + row) = {};
        }
        return {.finite = false};
    }

    int page_size_;
    std::vector<Slot> slots_;
    std::vector<Seat> seats_;
    bool has_mtp_;
    std::set<RequestId> spoiled_;
};

}  // namespace halfbyte
