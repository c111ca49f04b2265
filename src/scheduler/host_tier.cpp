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

void HostTier::save(PageId page, PrefixId parent, const ScopedTokens& text, PrefixId id) {
    if (pages_ == 0) {
        return;
    }
    if (find(parent, text) != nullptr) {
        touch(parent, text);
        return;
    }

    auto place = static_cast<int>(entries_.size());
    if (place == pages_) {
        place = entries_.extract(*oldest_first_.front()).mapped().copy.place;
        oldest_first_.pop_front();
    }
    const auto entry = entries_.emplace(key_of(parent, text), Entry{{id, place}}).first;
    entry->second.age = oldest_first_.insert(oldest_first_.end(), &entry->first);
    moves_.push_back({page, place, true});
}

}  // namespace halfbyte
