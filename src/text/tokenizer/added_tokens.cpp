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

void AddedTokenFinder::split(std::string_view text, std::string_view mark,
                             std::vector<TokenId>& ids, Meter& meter,
                             const PieceSink& on_text) const {
    std::size_t done = 0;
    for (std::size_t offset = 0; offset < text.size();) {
        meter.advance(1);
        const bool may_begin = first_bytes_[static_cast<unsigned char>(text[offset])];
        const AddedToken* token = may_begin ? longest_prefix(text.substr(offset)) : nullptr;
        if (token == nullptr) {
            ++offset;
            continue;
        }
        const std::size_t begin = std::exchange(offset, offset + token->content.size());
        if ((token->special && pass_over_special_) ||
            (!mark.empty() && text.substr(offset).starts_with(mark)) ||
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

std::vector<std::size_t> AddedTokenFinder::starts(std::string_view text, const TokenFilter& chosen,
                                                  Meter& meter) const {
    // An offset is in this list and then in the caller's, and both double as they grow.
    constexpr std::size_t kOffsetBytes = 5 * sizeof(std::size_t);

    const std::size_t end = without_trailing_space(text).size();
    std::vector<std::size_t> offsets;
    for (std::size_t offset = 0; offset < text.size(); ++offset) {
        meter.advance(1);
        if (first_bytes_[static_cast<unsigned char>(text[offset])] &&
            begins(text.substr(offset), end - std::min(offset, end), chosen)) {
            meter.spend(kOffsetBytes);
            offsets.push_back(offset);
        }
    }
    return offsets;
}

bool AddedTokenFinder::begins(std::string_view text, std::size_t trimmed_size,
                              const TokenFilter& chosen) const {
    const Node* node = &trie_.front();
    for (std::size_t size = 1; size <= text.size(); ++size) {
        const auto child = node->children.find(text[size - 1]);
        if (child == node->children.end()) {
            break;
        }
        node = &trie_[child->second];
        if (size == trimmed_size ? leads_to(*node, chosen)
                                 : node->token && chosen(node->token->id)) {
            return true;
        }
    }
    return false;
}

bool AddedTokenFinder::leads_to(const Node& node, const TokenFilter& chosen) const {
    return (node.token && chosen(node.token->id)) ||
           std::ranges::any_of(node.children, [&](const auto& child) {
               return leads_to(trie_[child.second], chosen);
           });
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
