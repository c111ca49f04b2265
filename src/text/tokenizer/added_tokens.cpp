#include "text/tokenizer/added_tokens.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace halfbyte {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
    return (!before.empty() && is_word_character(last_char(before).code)) ||
           (!after.empty() && is_word_character(first_char(after).code));
}

std::string_view without_trailing_space(std::string_view text) {
    while (!text.empty() && is_whitespace(last_char(text).code)) {
        text.remove_suffix(last_char(text).size);
    }
    return text;
}

std::size_t skip_space(std::string_view text, std::size_t offset) {
    while (offset < text.size() && is_whitespace(first_char(text.substr(offset)).code)) {
        offset += first_char(text.substr(offset)).size;
    }
    return offset;
}

}  // namespace

void AddedTokenFinder::add(AddedToken token) {
    first_bytes_.set(static_cast<unsigned char>(token.content.front()));
    std::size_t node = 0;
    for (const char byte : token.content) {
        node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
        if (node == trie_.size()) {
            trie_.emplace_back();
        }
    }
    trie_[node].token = std::move(token);
}

void AddedTokenFinder::split(std::string_view text, std::vector<TokenId>& ids,
                             const PieceSink& on_text) const {
    std::size_t done = 0;
    for (std::size_t offset = 0; offset < text.size();) {
        const bool may_begin = first_bytes_[static_cast<unsigned char>(text[offset])];
        const AddedToken* token = may_begin ? longest_prefix(text.substr(offset)) : nullptr;
        if (token == nullptr) {
            ++offset;
            continue;
        }
        const std::size_t begin = std::exchange(offset, offset + token->content.size());
        if ((token->special && pass_over_special_) ||
            (token->single_word && touches_word(text.substr(0, begin), text.substr(offset)))) {
            continue;
        }

        // `done` is past `begin` when the last token stripped the space that this one is made of.
        std::string_view before = text.substr(done, std::max(begin, done) - done);
        if (token->lstrip) {
            before = without_trailing_space(before);
        }
        if (!before.empty()) {
            on_text(before);
        }
        ids.push_back(token->id);
        done = token->rstrip ? skip_space(text, std::max(offset, done)) : offset;
    }
    if (done < text.size()) {
        on_text(text.substr(done));
    }
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
    const AddedToken* longest = nullptr;
    const Node* node = &trie_.front();
    for (const char byte : text) {
        const auto child = node->children.find(byte);
        if (child == node->children.end()) {
            break;
        }
        node = &trie_[child->second];
        if (node->token) {
            longest = &*node->token;
        }
    }
    return longest;
}

}  // namespace halfbyte
