#include "scheduler/eviction_order.h"

#include <algorithm>

namespace halfbyte {

void EvictionOrder::add(PrefixId prefix, const std::string& tenant) {
    places_.emplace(prefix, entries_.insert(entries_.end(), {prefix, tenant}));
    ++counts_[tenant];
}

void EvictionOrder::erase(PrefixId prefix) {
    const auto entry = places_.extract(prefix).mapped();
    if (--counts_.at(entry->tenant) == 0) {
        counts_.erase(entry->tenant);
    }
    entries_.erase(entry);
}

void EvictionOrder::touch(PrefixId prefix) {
    const auto entry = places_.at(prefix);
    entry->spare = false;
    entries_.splice(entries_.end(), entries_, entry);
}

void EvictionOrder::make_spare(PrefixId prefix) {
    const auto entry = places_.at(prefix);
    entry->spare = true;
    entries_.splice(entries_.begin(), entries_, entry);
}

PrefixId EvictionOrder::next() const {
    if (!entries_.front().spare) {
        for (const auto& [tenant, count] : counts_) {
            if (2 * count > entries_.size()) {
                return std::ranges::find(entries_, tenant, &Entry::tenant)->prefix;
            }
        }
    }
    return entries_.front().prefix;
}

}  // namespace halfbyte
