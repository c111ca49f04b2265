#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "scheduler/host_tier.h"
#include "scheduler/page_pool.h"

namespace halfbyte {

struct CachedPrefix {
    int tokens = 0;    // that a request would skip
    int branches = 0;  // how many other texts in the cache go on from there

    // All that has cached pages, with a resume point or not. A search can go on from the last.
    int matched = 0;
    PageId page{-1};
    PrefixId id = PrefixId::none;
};

/// The prefix cache: a tree of full pages, each found by its parent and its own tokens.
///
/// Whoever holds a cached page holds its ancestors too, in one `PageTable`. So the page that has
/// been idle longest is always a leaf, and eviction needs no search.
class PrefixTree {
public:
    PrefixTree(PagePool& pool, int page_size, int host_pages = 0)
        : pool_(pool), page_size_(page_size), host_(host_pages) {}

    /// The cached pages that cover the longest prefix of `text`.
    PageTable match(const ScopedTokens& text);

    /// What `match` would find, and the last place in it where one `can_resume`. It changes
    /// nothing, not even what is evicted next. It goes on from what was found `before`, unless that
    /// has left the cache since.
    CachedPrefix peek(const ScopedTokens& text, const CachedPrefix& before,
                      FunctionRef<bool(PrefixId)> can_resume) const;

    /// Names the text up to the end of a cached page.
    PrefixId id_of(PageId page) const { return nodes_.at(page).id; }

    /// Caches page `index` of a sequence, whose earlier pages are cached. If the cache has an
    /// identical page, the table takes that one instead, and its own is returned.
    std::optional<PageRef> publish(PageTable& table, int index, const ScopedTokens& text);

    /// Uncaches those of a table's `published` pages that nothing else depends on.
    void withdraw(const PageTable& table, int published);

    struct Evicted {
        PrefixId from_device;
        PrefixId from_host;  // to make room for that one, if need be
    };

    /// Frees the page that has been idle longest, which moves to host memory if there is any.
    Evicted evict();

    /// Evicts every idle page, and empties host memory.
    void flush();

    /// Puts last in line for eviction the pages in host memory that go on from a `match`, and
    /// returns their names.
    std::vector<PrefixId> hold_saved(const PageTable& matched, const ScopedTokens& text);

    /// Fills and caches the table's fresh pages, after its `cached` ones, for as long as host
    /// memory has them. Returns how many are cached then.
    int restore(PageTable& table, int cached, const ScopedTokens& text);

    std::vector<PageMove> take_moves() { return host_.take_moves(); }

private:
    static constexpr PageId kRoot{-1};

    struct Key {
        PageId parent;
        ScopedTokens text;

        bool operator==(const Key& other) const = default;
    };

    struct HashKey {
        std::size_t operator()(const Key& key) const;
    };

    struct Node {
        PageId parent = kRoot;
        std::vector<TokenId> tokens;
        std::string scope;
        int children = 0;
        PrefixId id = PrefixId::none;

        /// The key in `pages_` points here.
        ScopedTokens text() const { return {tokens, scope}; }
    };

    Key key_of(const PageTable& table, int index, const ScopedTokens& text) const;
    void erase(PageId page);

    PagePool& pool_;
    int page_size_;
    HostTier host_;
    std::uint64_t last_id_ = 0;
    std::unordered_map<PageId, Node> nodes_{{kRoot, Node{}}};
    std::unordered_map<Key, PageId, HashKey> pages_;
};

}  // namespace halfbyte
