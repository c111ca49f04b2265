#pragma once

#include <cstdint>
#include <vector>

namespace halfbyte {

using TokenId = std::int32_t;

struct TokenLogprob {
    TokenId id = 0;
    float logprob = 0;

    bool operator==(const TokenLogprob&) const = default;
};

/// A token with the model's log-probability for it, taken before temperature, penalties and bias.
struct ScoredToken {
    TokenId id = 0;
    float logprob = 0;
    std::vector<TokenLogprob> top;  // the likeliest tokens at this position, best first

    bool operator==(const ScoredToken&) const = default;
};

}  // namespace halfbyte
