#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <set>
#include <vector>

#include "base/counter_rng.h"
#include "scheduler/fake_side_cache.h"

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

    explicit FakeModel(const SchedulerOptions& options, bool plans_ahead = false)
        : page_size_(options.page_size),
          slots_(options.page_size, options.pages, options.host_pages),
          side_(options, plans_ahead),
          request_slots_(options.max_running),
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

    StepOutput run(const StepPlan& plan, const LateMasks& masks = {}) {
        for (const PageMove& move : plan.moves) {
            if (move.group == 0) {
                slots_.move(move);
            } else {
                side_.move(move);
            }
        }
        side_.start_step(plan);

        StepOutput output;
        for (PlanEntry entry : plan.entries) {
            if (entry.awaits_masks) {
                entry.masks = masks.at(output.entries.size());
            }
            output.entries.push_back(spoiled_.contains(entry.request) ? ruin(entry)
                                                                      : run(settled(entry)));
        }
        output.seconds = 1 + 0.01 * static_cast<double>(plan.entries.front().tokens.size());
        return output;
    }

private:
    static constexpr std::uint64_t kNoTokens = 1;

    struct Slot {
        TokenId token = 0;
        std::uint64_t hash = 0;
        std::uint64_t mtp_hash = 0;
    };

    /// What a device keeps of a sequence from one step to the next.
    struct RequestSlot {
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
        const RequestSlot& request_slot = request_slots_.at(entry.request_slot);
        for (std::size_t row = 0; row < entry.tokens.size(); ++row) {
            if (entry.tokens[row] == kPendingToken) {
                entry.tokens[row] = request_slot.tokens.at(row);
            }
        }
        if (entry.slack > 0) {
            EXPECT_TRUE(entry.start <= request_slot.position &&
                        request_slot.position <= entry.start + entry.slack);
            entry.start = request_slot.position;
        }
        return entry;
    }

    Slot& slot(const PlanEntry& entry, int position) {
        return slots_.at(entry.pages.at(position / page_size_), position);
    }

    /// The hash at each position before the first row.
    std::vector<std::uint64_t> read_prefix(const PlanEntry& entry) {
        std::vector<std::uint64_t> hashes(entry.start);
        std::uint64_t hash = kNoTokens;
        for (int position = 0; position < entry.start; ++position) {
            const Slot& read = slot(entry, position);
            hash = hashes[position] = extend(hash, read.token);
            if (read.hash != hash) {
                ADD_FAILURE() << "position " << position << " holds another sequence's KV";
                break;
            }
        }
        return hashes;
    }

    OutputEntry run(const PlanEntry& entry) {
        OutputEntry output;
        std::vector<std::uint64_t> hashes = read_prefix(entry);
        std::uint64_t hash = hashes.empty() ? kNoTokens : hashes.back();
        const int rows = entry.end() - entry.start;
        bool accepting = entry.samples;

        for (int row = 0; row < rows; ++row) {
            const TokenId token = entry.tokens[row];
            hash = hashes.emplace_back(extend(hash, token));
            Slot& own = slot(entry, entry.start + row);
            if (row == 0 && entry.replays) {
                EXPECT_EQ(own.hash, hash);
            } else {
                own = {token, hash, own.mtp_hash};
            }

            const int target = row - entry.first_scored_row;
            if (target >= 0 && target < std::ssize(entry.targets)) {
                output.scores.push_back(score(hash, entry.targets[target]));
            }
            accepting = accepting && (output.sampled.empty() || output.sampled.back().id == token);
            if (accepting && row >= rows - 1 - entry.drafts) {
                const SharedMask mask =
                    entry.masks.empty() ? nullptr : entry.masks.at(output.sampled.size());
                output.sampled.push_back(sample(hash, *entry.sampling, mask));
                request_slots_.at(entry.request_slot).tokens = {output.sampled.back().id};
                request_slots_.at(entry.request_slot).position = entry.start + row + 1;
            }
        }
        side_.run(entry, hashes);
        if (has_mtp_) {
            make_mtp_entries(entry, {hashes.begin() + entry.start, hashes.end()});
            draft(entry, output);
        }
        return output;
    }

    void make_mtp_entries(const PlanEntry& entry, const std::vector<std::uint64_t>& states) {
        RequestSlot& request_slot = request_slots_.at(entry.request_slot);
        std::vector<std::uint64_t>& kept = request_slot.kept_states;
        const int first = entry.end() - entry.mtp_entries;
        for (int position = first; position < entry.end(); ++position) {
            const int row = position - 1 - entry.start;
            const std::uint64_t state = row >= 0 ? states[row] : kept.at(position - first);
            slot(entry, position).mtp_hash = extend(state, slot(entry, position).token);
        }

        if (entry.is_chain()) {
            kept = {states.at(request_slot.position - 1 - entry.start)};
        } else if (entry.mtp_entries > 0) {
            kept = {states.back()};
        } else {
            kept.resize(entry.kept_states);
            kept.insert(kept.end(), states.begin(), states.end());
            EXPECT_LE(std::ssize(kept), kKeptStates);
        }
    }

    /// Three drafts in four are right.
    void draft(const PlanEntry& entry, OutputEntry& output) {
        if (entry.next_drafts == 0) {
            return;
        }
        const int end = entry.end() - entry.drafts + static_cast<int>(output.sampled.size()) - 1;
        for (int position = 1; position < end; ++position) {
            ASSERT_EQ(slot(entry, position).mtp_hash, slot(entry, position).hash) << position;
        }
        std::uint64_t hash = slot(entry, end - 1).hash;
        TokenId token = output.sampled.back().id;
        for (int step = 0; step < entry.next_drafts; ++step) {
            slot(entry, end + step) = {};
            side_.draft(entry, end + step);
            hash = extend(hash, token);
            token = (sample(hash, *entry.sampling).id + (hash % 4 == 0 ? 1 : 0)) % kVocabSize;
            output.drafts.push_back({token});
            request_slots_.at(entry.request_slot).tokens.push_back(token);
        }
    }

    OutputEntry ruin(const PlanEntry& entry) {
        for (int row = entry.replays ? 1 : 0; row < std::ssize(entry.tokens); ++row) {
            slot(entry, entry.start + row) = {};
        }
        side_.ruin(entry);
        return {.finite = false};
    }

    int page_size_;
    FakePages<Slot> slots_;
    FakeSideCache side_;
    std::vector<RequestSlot> request_slots_;
    bool has_mtp_;
    std::set<RequestId> spoiled_;
};

}  // namespace halfbyte
