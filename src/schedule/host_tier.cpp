#include "schedule/host_tier.h"

namespace halfbyte {

const HostTier::Copy* HostTier::find(PrefixId parent, std::span<const TokenId> tokens) const {
    if (entries_.empty()) {
        return nullptr;
    }
    const auto found = entries_.find({parent, {tokens.begin(), tokens.end()}});
    return found == entries_.end() ? nullptr : &found->second.copy;
}

void HostTier::touch(PrefixId parent, std::span<const TokenId> tokens) {
    const Entry& entry = entries_.at({parent, {tokens.begin(), tokens.end()}});
    oldest_first_.splice(oldest_first_.end(), oldest_first_, entry.age);
}

void HostTier::save(PageId page, PrefixId parent, std::span<const TokenId> tokens, PrefixId id) {
    if (pages_ == 0) {
        return;
    }
    if (find(parent, tokens) != nullptr) {
        touch(parent, tokens);
        return;
    }

    auto place = static_cast<int>(entries_.size());
    if (place == pages_) {
        place = entries_.extract(*oldest_first_.front()).mapped().copy.place;
        oldest_first_.pop_front();
    }
    const auto entry =
        entries_.emplace(Key{parent, {tokens.begin(), tokens.end()}}, Entry{{id, place}}).first;
    entry->second.age = oldest_first_.insert(oldest_first_.end(), &entry->first);
    moves_.push_back({page, place, true});
}

}  // namespace halfbyte
