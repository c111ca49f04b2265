#include "text/grammar/vocabulary.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/grammar/char_set.h"
#include "text/utf8.h"

namespace halfbyte::grammar {
namespace {

using SpelledTokens = std::vector<std::pair<std::string_view, TokenId>>;

TokenTrie trie_of(const SpelledTokens& sorted) {
    TokenTrie trie;
    std::vector<std::size_t> path;
    const auto climb_to = [&](std::size_t depth) {
        for (; path.size() > depth; path.pop_back()) {
            trie.nodes[path.back()].after = static_cast<std::int32_t>(trie.nodes.size());
        }
    };

    std::string_view last;
    for (const auto& [text, token] : sorted) {
        // Two tokens with the same bytes end in sibling nodes.
        const std::size_t shared = std::ranges::mismatch(text, last).in1 - text.begin();
        climb_to(std::min(shared, text.size() - 1));
        while (path.size() < text.size()) {
            trie.nodes.push_back({.depth = static_cast<std::uint32_t>(path.size()),
                                  .byte = static_cast<unsigned char>(text[path.size()])});
            path.push_back(trie.nodes.size() - 1);
        }
        trie.nodes.back().token = token;
        trie.longest = std::max(trie.longest, text.size());
        last = text;
    }
    climb_to(0);
    return trie;
}

/// The number of characters, if the token is plain.
std::optional<int> plain_length(std::string_view text) {
    if (find_invalid_utf8(text)) {
        return std::nullopt;
    }
    int characters = 0;
    for (; !text.empty(); ++characters) {
        const Utf8Char head = first_char(text);
        if (!plain_chars().contains(head.code) || characters == Vocabulary::kLongestPlain) {
            return std::nullopt;
        }
        text.remove_prefix(head.size);
    }
    return characters;
}

}  // namespace

Vocabulary::Vocabulary(const Tokenizer& tokenizer, int size)
    : tokenizer_(tokenizer),
      size_(size),
      plain_(kLongestPlain + 1, TokenMask((size + 31) / 32)),
      silent_(plain_[0]) {
    SpelledTokens tokens;
    for (TokenId token = 0; token < size; ++token) {
        if (const std::string_view text = text_of(token); text.empty()) {
            set_allowed(silent_, token);
        } else {
            tokens.emplace_back(text, token);
        }
    }
    std::ranges::sort(tokens);
    all_ = trie_of(tokens);

    SpelledTokens others;
    for (const auto& [text, token] : tokens) {
        if (const std::size_t end = text.find_last_of(",]"); end != std::string_view::npos) {
            item_enders_.push_back(token);
            if (text.find('[') < end) {
                item_holders_.push_back(token);
            }
        }
        if (const std::optional<int> characters = plain_length(text)) {
            set_allowed(plain_[*characters], token);
        } else {
            others.emplace_back(text, token);
        }
    }
    not_plain_ = trie_of(others);
    for (int most = 1; most <= kLongestPlain; ++most) {
        std::ranges::transform(plain_[most], plain_[most - 1], plain_[most].begin(), std::bit_or());
    }
}

std::string_view Vocabulary::text_of(TokenId token) const {
    return token >= tokenizer_.vocab_size() || tokenizer_.is_special(token)
               ? std::string_view()
               : tokenizer_.bytes_of(token);
}

}  // namespace halfbyte::grammar
