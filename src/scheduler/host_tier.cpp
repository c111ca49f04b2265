#include "scheduler/host_tier.h"

namespace halfbyte {

const HostTier::Copy* HostTier::find(PrefixId parent, const ScopedTokens& text) const {
    if (entries_.empty()) {
        return nullptr;
    }
    const auto found = entries_.find(key_of(parent, text));
    return found == entries_.end() ? nullptr : &found->second.copy;
}

void HostTier::touch(PrefixId parent, const ScopedTokens& text) {
    const Entry& entry = entries_.at(key_of(parent, text));
    oldest_first_.splice(oldest_first_.end(), oldest_first_, entry.age);
}

PrefixId HostTier::save(PageId page, PrefixId parent, const ScopedTokens& text, PrefixId id) {
    if (pages_ == 0) {
        return PrefixId::none;
    }
    if (find(parent, text) != nullptr) {
        touch(parent, text);
        return PrefixId::none;
    }

    Copy dropped = {PrefixId::none, static_cast<int>(entries_.size())};
    if (dropped.place == pages_) {
        dropped = entries_.extract(*oldest_first_.front()).mapped().copy;
        oldest_first_.pop_front();
    }
    const auto entry = entries_.emplace(key_of(parent, text), Entry{{id, dropped.place}}).first;
    entry->second.age = oldest_first_.insert(oldest_first_.end(), &entry->first);
    moves_.push_back({page, dropped.place, true});
    return dropped.id;
}

}  // namespace halfbyte
