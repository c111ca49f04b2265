#pragma once

#include <span>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

/// Guesses that a text goes on as it did the last time that it ended this way.
class NgramIndex {
public:
    /// Up to `most` tokens, or none if the last two never met before. Between calls `tokens` may
    /// only grow.
    std::vector<TokenId> propose(std::span<const TokenId> tokens, int most);

private:
    // Positions are chained, latest first, by a hash of the two tokens before each.
    std::vector<int> latest_;
    std::vector<int> earlier_;
};

}  // namespace halfbyte
