#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "base/tokens.h"

namespace halfbyte {

/// A text as the prefix cache knows it: the same tokens in another scope are another text.
struct ScopedTokens {
    std::span<const TokenId> tokens;
    std::string_view scope;

    int full_pages(int page_size) const { return static_cast<int>(tokens.size()) / page_size; }

    /// Only the first has the scope, since every other page is found through the one before it.
    ScopedTokens page(int index, int page_size) const {
        const int start = index * page_size;
        return {tokens.subspan(start, page_size), index == 0 ? scope : std::string_view()};
    }

    ScopedTokens first(int count) const { return {tokens.first(count), scope}; }

    bool operator==(const ScopedTokens& other) const {
        return scope == other.scope && std::ranges::equal(tokens, other.tokens);
    }
};

}  // namespace halfbyte
