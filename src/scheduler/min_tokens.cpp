#include "scheduler/min_tokens.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace halfbyte {
namespace {

bool allows_nothing(const TokenMask& mask) {
    return std::ranges::all_of(mask, [](std::uint32_t word) { return word == 0; });
}

class MinTokensMatcher : public Matcher {
public:
    MinTokensMatcher(std::unique_ptr<Matcher> others, int tokens, SharedMask no_stop)
        : others_(std::move(others)), lacking_(tokens), no_stop_(std::move(no_stop)) {}

    std::vector<SharedMask> masks(std::span<const TokenId> drafts) override {
        return restricted(others_ ? others_->masks(drafts) : unconstrained(drafts), drafts);
    }

    bool advance(TokenId token) override {
        --lacking_;
        return !others_ || others_->advance(token);
    }

    std::optional<std::vector<SharedMask>> recall(std::span<const TokenId> tokens,
                                                  std::span<const TokenId> drafts) override {
        auto masks = others_ ? others_->recall(tokens, drafts) : unconstrained(drafts);
        if (!masks) {
            return std::nullopt;
        }
        lacking_ -= static_cast<int>(tokens.size());
        return restricted(std::move(*masks), drafts);
    }

    const void* shared_state() const override { return others_ ? others_->shared_state() : this; }

private:
    static std::vector<SharedMask> unconstrained(std::span<const TokenId> drafts) {
        return std::vector<SharedMask>(drafts.size() + 1);
    }

    std::vector<SharedMask> restricted(std::vector<SharedMask> masks,
                                       std::span<const TokenId> drafts) const {
        for (std::size_t i = 0; i < masks.size() && std::cmp_less(i, lacking_); ++i) {
            masks[i] = without_stops(masks[i]);
            if (i < drafts.size() && !allows(masks[i], drafts[i])) {
                masks.resize(i + 1);
            }
        }
        return masks;
    }

    SharedMask without_stops(const SharedMask& mask) const {
        if (!mask) {
            return no_stop_;
        }
        auto both = std::make_shared<TokenMask>(no_stop_->size());
        std::ranges::transform(*mask, *no_stop_, both->begin(), std::bit_and());
        return allows_nothing(*both) ? mask : both;
    }

    std::unique_ptr<Matcher> others_;
    int lacking_;
    SharedMask no_stop_;
};

class MinTokens : public Constraint {
public:
    MinTokens(std::shared_ptr<const Constraint> others, int tokens, TokenMask no_stop)
        : others_(std::move(others)),
          tokens_(tokens),
          no_stop_(std::make_shared<const TokenMask>(std::move(no_stop))) {}

    std::unique_ptr<Matcher> start(std::stop_token ended) const override {
        return std::make_unique<MinTokensMatcher>(others_ ? others_->start(ended) : nullptr,
                                                  tokens_, no_stop_);
    }

private:
    std::shared_ptr<const Constraint> others_;
    int tokens_;
    SharedMask no_stop_;
};

}  // namespace

std::shared_ptr<const Constraint> with_min_tokens(std::shared_ptr<const Constraint> others,
                                                  int tokens, std::span<const TokenId> stop_tokens,
                                                  int vocab_size) {
    if (tokens == 0 || stop_tokens.empty()) {
        return others;
    }
    TokenMask no_stop(vocab_size / 32, ~0U);
    if (const int rest = vocab_size % 32; rest > 0) {
        no_stop.push_back((1U << rest) - 1);
    }
    for (const TokenId token : stop_tokens) {
        if (token >= 0 && token < vocab_size) {
            no_stop[token / 32] &= ~(1U << token % 32);
        }
    }
    if (allows_nothing(no_stop)) {
        return others;
    }
    return std::make_shared<MinTokens>(std::move(others), tokens, std::move(no_stop));
}

}  // namespace halfbyte
