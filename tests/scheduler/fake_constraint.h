#pragma once

#include "base/counter_rng.h"
#include "scheduler/scheduler.h"

namespace halfbyte {

/// Forbids every third token. Which third depends on all the output so far.
class FakeConstraint final : public Constraint {
public:
    explicit FakeConstraint(int vocab_size) : vocab_size_(vocab_size) {}

    std::unique_ptr<Matcher> start(std::stop_token /*ended*/) const override {
        return std::make_unique<Follower>(vocab_size_);
    }

private:
    class Follower final : public Matcher {
    public:
        explicit Follower(int vocab_size) : vocab_size_(vocab_size) {}

        std::vector<SharedMask> masks(std::span<const TokenId> drafts) override {
            Follower ahead(vocab_size_);
            ahead.hash_ = hash_;
            std::vector<SharedMask> masks = {mask()};
            for (std::size_t i = 0; i < drafts.size() && ahead.advance(drafts[i]); ++i) {
                masks.push_back(ahead.mask());
            }
            return masks;
        }

        bool advance(TokenId token) override {
            const bool allowed = allows(token);
            hash_ = CounterRng(hash_).bits(token);
            return allowed;
        }

        std::optional<std::vector<SharedMask>> recall(std::span<const TokenId> tokens,
                                                      std::span<const TokenId> drafts) override {
            for (const TokenId token : tokens) {
                advance(token);
            }
            return masks(drafts);
        }

    private:
        bool allows(TokenId token) const { return (hash_ % 3 + token) % 3 != 0; }

        SharedMask mask() const {
            TokenMask words((vocab_size_ + 31) / 32);
            for (TokenId token = 0; token < vocab_size_; ++token) {
                words[token / 32] |= allows(token) ? 1U << token % 32 : 0;
            }
            return std::make_shared<const TokenMask>(std::move(words));
        }

        int vocab_size_;
        std::uint64_t hash_ = 0;
    };

    int vocab_size_;
};

/// Does what the engine's pool would, at once.
inline void make_masks(Scheduler& scheduler) {
    for (const MaskJob& job : scheduler.take_mask_jobs()) {
        scheduler.give_masks(job.run());
    }
}

}  // namespace halfbyte
