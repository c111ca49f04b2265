#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/constraint.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::grammar {

/// Tokens by their bytes, as nodes in the order of a depth-first walk.
struct TokenTrie {
    static constexpr TokenId kNoToken = -1;

    struct Node {
        std::int32_t after = 0;  // the first node that is not below this one
        TokenId token = kNoToken;
        std::uint32_t depth : 24 = 0;  // bytes before its own
        std::uint32_t byte : 8 = 0;
    };

    std::vector<Node> nodes;
    std::size_t longest = 0;
};

/// A model's tokens, indexed for making masks.
class Vocabulary {
public:
    /// A plain token has only plain characters, whole, and at most this many.
    static constexpr int kLongestPlain = 32;

    Vocabulary(const Tokenizer& tokenizer, int size);

    int size() const { return size_; }

    /// Empty for a silent token: one that is special, or has no bytes.
    std::string_view text_of(TokenId token) const;

    const TokenTrie& all() const { return all_; }
    const TokenTrie& not_plain() const { return not_plain_; }

    /// The tokens that can end an item of an array, and those of them that can open the array too.
    const std::vector<TokenId>& item_enders() const { return item_enders_; }
    const std::vector<TokenId>& item_holders() const { return item_holders_; }

    /// The plain tokens of up to so many characters.
    const TokenMask& plain(int characters) const { return plain_[characters]; }
    const TokenMask& silent() const { return silent_; }

private:
    Tokenizer tokenizer_;
    int size_;
    TokenTrie all_;
    TokenTrie not_plain_;
    std::vector<TokenMask> plain_;
    TokenMask silent_;
    std::vector<TokenId> item_enders_;
    std::vector<TokenId> item_holders_;
};

inline bool is_allowed(const TokenMask& mask, TokenId token) {
    return (mask[token / 32] >> token % 32 & 1) != 0;
}

inline void set_allowed(TokenMask& mask, TokenId token, bool allowed = true) {
    const std::uint32_t bit = 1U << token % 32;
    mask[token / 32] = allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

}  // namespace halfbyte::grammar
