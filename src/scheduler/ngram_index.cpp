#include "scheduler/ngram_index.h"

#include <algorithm>
#include <cstdint>

namespace halfbyte {
namespace {

constexpr int kLeastMatch = 2;
constexpr int kHashBits = 12;
constexpr int kNone = -1;

// These bound a search, however repetitive the text.
constexpr int kLongestMatch = 32;
constexpr int kMostCandidates = 256;

int hash_before(std::span<const TokenId> tokens, int position) {
    constexpr std::uint32_t kOdd = 0x9E3779B1;
    const std::uint32_t mixed = (tokens[position - 2] * kOdd + tokens[position - 1]) * kOdd;
    return static_cast<int>(mixed >> (32 - kHashBits));
}

/// How many tokens before `position` are the same as those that end the text.
int match_length(std::span<const TokenId> tokens, int position) {
    int length = 0;
    while (length < std::min(position, kLongestMatch) &&
           tokens[position - 1 - length] == tokens[tokens.size() - 1 - length]) {
        ++length;
    }
    return length;
}

}  // namespace

std::vector<TokenId> NgramIndex::propose(std::span<const TokenId> tokens, int most) {
    const int end = static_cast<int>(tokens.size());
    if (most == 0 || end <= kLeastMatch) {
        return {};
    }
    if (latest_.empty()) {
        latest_.assign(1 << kHashBits, kNone);
        earlier_.assign(kLeastMatch, kNone);
    }
    for (int position = static_cast<int>(earlier_.size()); position < end; ++position) {
        int& latest = latest_[hash_before(tokens, position)];
        earlier_.push_back(latest);
        latest = position;
    }

    int best = kNone;
    int longest = kLeastMatch - 1;
    int candidate = latest_[hash_before(tokens, end)];
    for (int tries = 0; candidate != kNone && tries < kMostCandidates; ++tries) {
        if (const int length = match_length(tokens, candidate); length > longest) {
            best = candidate;
            longest = length;
        }
        candidate = earlier_[candidate];
    }

    // A copy that reaches the end of the text starts over, which continues a cycle.
    std::vector<TokenId> drafts;
    for (int i = 0; best != kNone && i < most; ++i) {
        drafts.push_back(tokens[best + i % (end - best)]);
    }
    return drafts;
}

}  // namespace halfbyte
