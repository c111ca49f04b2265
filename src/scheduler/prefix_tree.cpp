#include "scheduler/prefix_tree.h"

#include "base/counter_rng.h"
#include "base/error.h"

namespace halfbyte {

std::size_t PrefixTree::HashKey::operator()(const Key& key) const {
    // Each pair of tokens is mixed with its place alone, so the mixes need not wait for each other.
    const CounterRng mixer(static_cast<std::uint64_t>(key.parent));
    const auto [tokens, scope] = key.text;
    const std::size_t half = (tokens.size() + 1) / 2;
    std::uint64_t hash = scope.empty() ? 0 : std::hash<std::string_view>()(scope);
    for (std::size_t i = 0; i < half; ++i) {
        const auto low = static_cast<std::uint32_t>(tokens[i]);
        const auto high = static_cast<std::uint64_t>(tokens[tokens.size() - 1 - i]);
        hash += mixer.bits(i << 56 ^ high << 28 ^ low);
    }
    return hash;
}

PageTable PrefixTree::match(const ScopedTokens& text) {
    PageTable table;
    while (table.size() < text.full_pages(page_size_)) {
        const auto found = pages_.find(key_of(table, table.size(), text));
        if (found == pages_.end()) {
            break;
        }
        table.append(pool_.share(found->second));
    }
    return table;
}

CachedPrefix PrefixTree::peek(const ScopedTokens& text, const CachedPrefix& before,
                              FunctionRef<bool(PrefixId)> can_resume) const {
    if (const auto node = nodes_.find(before.page);
        node == nodes_.end() || node->second.id != before.id) {
        return before;
    }
    PageId last = before.page;
    int index = before.matched / page_size_;
    for (; index < text.full_pages(page_size_); ++index) {
        const auto found = pages_.find({last, text.page(index, page_size_)});
        if (found == pages_.end()) {
            break;
        }
        last = found->second;
    }

    const Node* node = &nodes_.at(last);
    CachedPrefix prefix = {before.tokens, before.branches, index * page_size_, last, node->id};
    for (int tokens = prefix.matched; tokens >= before.matched && tokens > 0;
         tokens -= page_size_, node = &nodes_.at(node->parent)) {
        if (can_resume(node->id)) {
            prefix.tokens = tokens;
            prefix.branches = node->children;
            break;
        }
    }
    return prefix;
}

std::optional<PageRef> PrefixTree::publish(PageTable& table, int index, const ScopedTokens& text) {
    const Key key = key_of(table, index, text);
    if (const auto twin = pages_.find(key); twin != pages_.end()) {
        return table.replace(index, pool_.share(twin->second));
    }

    const PageId page = table[index];
    Node& node = nodes_[page];
    node.parent = key.parent;
    node.tokens.assign(key.text.tokens.begin(), key.text.tokens.end());
    node.scope = key.text.scope;
    const HostTier::Copy* saved = host_.find(nodes_.at(node.parent).id, key.text);
    node.id = saved != nullptr ? saved->id : PrefixId{++last_id_};
    ++nodes_.at(node.parent).children;
    pages_.emplace(Key{node.parent, node.text()}, page);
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

PrefixTree::Evicted PrefixTree::evict() {
    const PageId page = pool_.longest_idle();
    const Node& node = nodes_.at(page);
    const Evicted evicted = {node.id,
                             host_.save(page, nodes_.at(node.parent).id, node.text(), node.id)};
    erase(page);
    return evicted;
}

void PrefixTree::flush() {
    while (pool_.idle_pages() > 0) {
        erase(pool_.longest_idle());
    }
    host_.drop_copies();
}

std::vector<PrefixId> PrefixTree::hold_saved(const PageTable& matched, const ScopedTokens& text) {
    const auto page_of = [&](int index) { return text.page(index, page_size_); };
    std::vector<PrefixId> parents = {
        nodes_.at(matched.size() == 0 ? kRoot : matched[matched.size() - 1]).id};
    int index = matched.size();
    for (; index < text.full_pages(page_size_); ++index) {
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
    return {parents.begin() + 1, parents.end()};
}

int PrefixTree::restore(PageTable& table, int cached, const ScopedTokens& text) {
    for (; cached < text.full_pages(page_size_); ++cached) {
        const Key key = key_of(table, cached, text);
        const HostTier::Copy* saved = host_.find(nodes_.at(key.parent).id, key.text);
        if (saved == nullptr) {
            break;
        }
        host_.restore(*saved, table[cached]);
        ensure(!publish(table, cached, text), "a restored page has no twin on the device");
    }
    return cached;
}

PrefixTree::Key PrefixTree::key_of(const PageTable& table, int index,
                                   const ScopedTokens& text) const {
    return {index == 0 ? kRoot : table[index - 1], text.page(index, page_size_)};
}

void PrefixTree::erase(PageId page) {
    const Node& node = nodes_.at(page);
    ensure(node.children == 0, "only a leaf leaves the prefix tree");
    --nodes_.at(node.parent).children;
    pages_.erase(Key{node.parent, node.text()});
    nodes_.erase(page);
    pool_.forget(page);
}

}  // namespace halfbyte
