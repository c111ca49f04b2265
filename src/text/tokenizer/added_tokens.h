#pragma once

#include <bitset>
#include <map>
#include <string_view>
#include <vector>

#include "text/tokenizer/spec.h"

namespace halfbyte {

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenFinder {
public:
    explicit AddedTokenFinder(bool pass_over_special) : pass_over_special_(pass_over_special) {}

    void add(AddedToken token);

    /// In the order of the text, appends each token found to `ids` and gives what lies between
    /// them to `on_text`.
    void split(std::string_view text, std::vector<TokenId>& ids, const PieceSink& on_text) const;

private:
    struct Node {
        std::map<char, std::size_t> children;
        std::optional<AddedToken> token;
    };

    const AddedToken* longest_prefix(std::string_view text) const;

    std::vector<Node> trie_{1};
    std::bitset<256> first_bytes_;
    bool pass_over_special_;
};

}  // namespace halfbyte
