#pragma once

#include <list>
#include <map>
#include <string>
#include <unordered_map>

#include "scheduler/host_tier.h"

namespace halfbyte {

/// Says which resume point makes room: a spare, or else the one that was used longest ago.
///
/// There are far fewer points than pages, so a tenant's short prompts would push out everyone's
/// points long before their pages. Hence a tenant that has more than half gives up its own.
class EvictionOrder {
public:
    void add(PrefixId prefix, const std::string& tenant);
    void erase(PrefixId prefix);

    /// Counts as a use, after which it is no spare.
    void touch(PrefixId prefix);
    void make_spare(PrefixId prefix);

    bool is_spare(PrefixId prefix) const { return places_.at(prefix)->spare; }
    const std::string& tenant_of(PrefixId prefix) const { return places_.at(prefix)->tenant; }

    /// There must be one.
    PrefixId next() const;

private:
    struct Entry {
        PrefixId prefix;
        std::string tenant;
        bool spare = false;
    };

    std::list<Entry> entries_;  // the spares, and then the oldest first
    std::unordered_map<PrefixId, std::list<Entry>::iterator> places_;
    std::map<std::string, std::size_t> counts_;  // by tenant
};

}  // namespace halfbyte
