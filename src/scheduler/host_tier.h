#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "scheduler/scoped_tokens.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

/// Names the tokens of a cached page and of all the pages before it, wherever they are held.
enum class PrefixId : std::uint64_t { none };

/// Accounts for the copies in host memory of pages that the device's cache has evicted. When it is
/// full, the one that was used longest ago makes room.
class HostTier {
public:
    struct Copy {
        PrefixId id;
        int place;
    };

    explicit HostTier(int pages) : pages_(pages) {}

    /// Of the page with this text that follows `parent`, or null.
    const Copy* find(PrefixId parent, const ScopedTokens& text) const;

    /// Counts as a use, so the copy is the last to be dropped. There must be one.
    void touch(PrefixId parent, const ScopedTokens& text);

    /// Has the device's page copied here, unless it is already. Returns the one that made room.
    PrefixId save(PageId page, PrefixId parent, const ScopedTokens& text, PrefixId id);

    void restore(const Copy& copy, PageId page) { moves_.push_back({page, copy.place, false}); }

    void drop_copies() {
        entries_.clear();
        oldest_first_.clear();
    }

    /// Those since the last call. They must be made in order, before any further step.
    std::vector<PageMove> take_moves() { return std::exchange(moves_, {}); }

private:
    using Key = std::tuple<PrefixId, std::vector<TokenId>, std::string>;

    static Key key_of(PrefixId parent, const ScopedTokens& text) {
        return {parent, {text.tokens.begin(), text.tokens.end()}, std::string(text.scope)};
    }

    struct Entry {
        Copy copy;
        std::list<const Key*>::iterator age;
    };

    int pages_;
    std::map<Key, Entry> entries_;
    std::list<const Key*> oldest_first_;
    std::vector<PageMove> moves_;
};

}  // namespace halfbyte
