#pragma once

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/cache_groups.h"
#include "scheduler/eviction_order.h"
#include "scheduler/page_pool.h"

namespace halfbyte {

/// The pages of the window groups and the snapshots, and the places in the prefix cache that hold
/// some.
///
/// Windows and states cannot be cut back. So a cached prefix is of use only up to a resume point,
/// which keeps them as they were at the end of a main page. A point leaves the device with
/// that page, or earlier to make room for others, and moves to host memory if there is any.
///
/// Groups are numbered from the first window. The snapshots are the last, with one state to a page.
class ResumePoints {
public:
    /// Some of each group.
    using Pages = std::vector<std::vector<PageRef>>;

    explicit ResumePoints(const CacheGroups& groups);

    int groups() const { return static_cast<int>(pools_.size()); }
    int size() const { return static_cast<int>(points_.size()); }
    int used_pages(int group) const { return pools_[group].used_pages(); }

    /// Nothing if running sequences hold all.
    std::optional<PageRef> allocate(int group);
    PageRef share(int group, const PageRef& page) { return pools_[group].share(page.id()); }

    bool has(PrefixId prefix) const { return points_.contains(prefix) || copies_.contains(prefix); }

    /// Another hold on the point's pages, which may have to come from host memory. If they
    /// find no room, the point is lost.
    std::optional<Pages> use(PrefixId prefix);

    /// Unless it is `lasting`, or is used meanwhile, a later point of its sequence supersedes it.
    void add(PrefixId prefix, Pages pages, bool lasting, const std::string& tenant);

    /// Drops the point. A spare stays for as long as nothing else needs its room.
    void supersede(PrefixId prefix, bool as_spare);

    // These do nothing where there is no such point.
    void evict(PrefixId prefix);
    void erase(PrefixId prefix);       // from the device
    void erase_copy(PrefixId prefix);  // from host memory

    void clear();

    /// As `HostTier::take_moves`.
    std::vector<PageMove> take_moves() { return std::exchange(moves_, {}); }

private:
    struct Point {
        Pages pages;
        bool lasting;
    };

    struct Copy {
        int place;
        std::vector<std::size_t> pages;  // how many of each group
    };

    void save(PrefixId prefix, const Pages& pages);
    void restore(PrefixId prefix);
    void move(const Pages& pages, int place, bool to_host);

    CacheGroups sizes_;
    std::deque<PagePool> pools_;

    std::unordered_map<PrefixId, Point> points_;
    EvictionOrder point_order_;

    std::unordered_map<PrefixId, Copy> copies_;
    EvictionOrder copy_order_;
    std::vector<int> free_places_;
    std::vector<PageMove> moves_;
};

}  // namespace halfbyte
