#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "base/meter.h"
#include "text/tokenizer/spec.h"

namespace halfbyte {

using TokenFilter = std::function<bool(TokenId)>;

/// Finds added tokens in a text: the leftmost first, and of those the longest.
class AddedTokenFinder {
public:
    explicit AddedTokenFinder(bool pass_over_special) : pass_over_special_(pass_over_special) {}

    void add(AddedToken token);

    /// In the order of the text, appends each token found to `ids` and gives what lies between
    /// them to `on_text`. A token that `mark` follows is text.
    void split(std::string_view text, std::string_view mark, std::vector<TokenId>& ids,
               Meter& meter, const PieceSink& on_text) const;

    /// Each offset at which a chosen token begins, even inside another, or would begin if the text
    /// were trimmed and went on.
    std::vector<std::size_t> starts(std::string_view text, const TokenFilter& chosen,
                                    Meter& meter) const;

private:
    struct Node {
        std::map<char, std::size_t> children;
        std::optional<AddedToken> token;
    };

    const AddedToken* longest_prefix(std::string_view text) const;
    bool begins(std::string_view text, std::size_t trimmed_size, const TokenFilter& chosen) const;
    bool leads_to(const Node& node, const TokenFilter& chosen) const;

    std::vector<Node> trie_{1};
    std::bitset<256> first_bytes_;
    bool pass_over_special_;
};

}  // namespace halfbyte
