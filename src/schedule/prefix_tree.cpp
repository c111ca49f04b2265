#include "schedule/prefix_tree.h"

#include <algorithm>

#include "base/counter_rng.h"
#include "base/error.h"

namespace halfbyte {

bool PrefixTree::Key::operator==(const Key& other) const {
    return parent == other.parent && std::ranges::equal(tokens, other.tokens);
}

std::size_t PrefixTree::HashKey::operator()(const Key& key) const {
    // Each pair of tokens is mixed with its place alone, so the mixes need not wait for each other.
    const CounterRng mixer(static_cast<std::uint64_t>(key.parent));
    const std::size_t half = (key.tokens.size() + 1) / 2;
    std::uint64_t hash = 0;
    for (std::size_t i = 0; i < half; ++i) {
        const auto low = static_cast<std::uint32_t>(key.tokens[i]);
        const auto high = static_cast<std::uint64_t>(key.tokens[key.tokens.size() - 1 - i]);
        hash += mixer.bits(i << 56 ^ high << 28 ^ low);
    }
    return hash;
}

PageTable PrefixTree::match(std::span<const TokenId> tokens) {
    const int full_pages = static_cast<int>(tokens.size()) / page_size_;
    PageTable table;
    while (table.size() < full_pages) {
        const auto found = pages_.find(key_of(table, table.size(), tokens));
        if (found == pages_.end()) {
            break;
        }
        table.append(pool_.share(found->second));
    }
    return table;
}

CachedPrefix PrefixTree::peek(std::span<const TokenId> tokens) const {
    PageId last = kRoot;
    int start = 0;
    for (; start + page_size_ <= std::ssize(tokens); start += page_size_) {
        const auto found = pages_.find({last, tokens.subspan(start, page_size_)});
        if (found == pages_.end()) {
            break;
        }
        last = found->second;
    }
    return {start, nodes_.at(last).children};
}

std::optional<PageRef> PrefixTree::publish(PageTable& table, int index,
                                           std::span<const TokenId> tokens) {
    const Key key = key_of(table, index, tokens);
    if (const auto twin = pages_.find(key); twin != pages_.end()) {
        return table.replace(index, pool_.share(twin->second));
    }

    const PageId page = table[index];
    Node& node = nodes_[page];
    node.parent = key.parent;
    node.tokens.assign(key.tokens.begin(), key.tokens.end());
    const HostTier::Copy* saved = host_.find(nodes_.at(node.parent).id, key.tokens);
    node.id = saved != nullptr ? saved->id : PrefixId{++last_id_};
    ++nodes_.at(node.parent).children;
    pages_.emplace(Key{node.parent, node.tokens}, page);
    pool_.keep(page);
    return std::nullopt;
}

void PrefixTree::withdraw(const PageTable& table, int published) {
    for (int index = published - 1; index >= 0; --index) {
        const PageId page = table[index];
        if (pool_.holders(page) > 1 || nodes_.at(page).children > 0) {
            return;
        }
        erase(page);
    }
}

void PrefixTree::evict() {
    const PageId page = pool_.longest_idle();
    const Node& node = nodes_.at(page);
    host_.save(page, nodes_.at(node.parent).id, node.tokens, node.id);
    erase(page);
}

void PrefixTree::flush() {
    while (pool_.idle_pages() > 0) {
        erase(pool_.longest_idle());
    }
    host_.drop_copies();
}

void PrefixTree::hold_saved(const PageTable& matched, std::span<const TokenId> tokens) {
    const auto page_of = [&](int index) { return tokens.subspan(index * page_size_, page_size_); };
    std::vector<PrefixId> parents = {
        nodes_.at(matched.size() == 0 ? kRoot : matched[matched.size() - 1]).id};
    int index = matched.size();
    for (; (index + 1) * page_size_ <= std::ssize(tokens); ++index) {
        const HostTier::Copy* saved = host_.find(parents.back(), page_of(index));
        if (saved == nullptr) {
            break;
        }
        parents.push_back(saved->id);
    }
    // From the end, since a page is of no use without those before it.
    while (--index >= matched.size()) {
        host_.touch(parents[index - matched.size()], page_of(index));
    }
}

int PrefixTree::restore(PageTable& table, int cached, std::span<const TokenId> tokens) {
    for (; (cached + 1) * page_size_ <= std::ssize(tokens); ++cached) {
        const Key key = key_of(table, cached, tokens);
        const HostTier::Copy* saved = host_.find(nodes_.at(key.parent).id, key.tokens);
        if (saved == nullptr) {
            break;
        }
        host_.restore(*saved, table[cached]);
        ensure(!publish(table, cached, tokens), "a restored page has no twin on the device");
    }
    return cached;
}

PrefixTree::Key PrefixTree::key_of(const PageTable& table, int index,
                                   std::span<const TokenId> tokens) const {
    const int start = index * page_size_;
    return {index == 0 ? kRoot : table[index - 1], tokens.subspan(start, page_size_)};
}

void PrefixTree::erase(PageId page) {
    const Node& node = nodes_.at(page);
    ensure(node.children == 0, "only a leaf leaves the prefix tree");
    --nodes_.at(node.parent).children;
    pages_.erase(Key{node.parent, node.tokens});
    nodes_.erase(page);
    pool_.forget(page);
}

}  // namespace halfbyte
