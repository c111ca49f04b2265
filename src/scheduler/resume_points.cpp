#include "scheduler/resume_points.h"

namespace halfbyte {

ResumePoints::ResumePoints(const CacheGroups& groups) : sizes_(groups) {
    for (const WindowGroup& window : groups.windows) {
        pools_.emplace_back(window.pages);
    }
    if (groups.has_states) {
        pools_.emplace_back(groups.resume_points);
    }
}

std::optional<PageRef> ResumePoints::allocate(int group) {
    PagePool& pool = pools_[group];
    while (pool.free_pages() == 0 && !points_.empty()) {
        evict();
    }
    return pool.free_pages() > 0 ? std::optional(pool.allocate()) : std::nullopt;
}

std::optional<ResumePoints::Pages> ResumePoints::use(PrefixId prefix) {
    if (!points_.contains(prefix) && copies_.contains(prefix)) {
        restore(prefix);
    }
    const auto found = points_.find(prefix);
    if (found == points_.end()) {
        return std::nullopt;
    }
    Point& point = found->second;
    point.worth = Worth::lasting;
    oldest_points_.splice(oldest_points_.end(), oldest_points_, point.age);

    Pages shared(groups());
    for (int group = 0; group < groups(); ++group) {
        for (const PageRef& page : point.pages[group]) {
            shared[group].push_back(share(group, page));
        }
    }
    return shared;
}

void ResumePoints::add(PrefixId prefix, Pages pages, bool lasting) {
    if (points_.contains(prefix)) {
        use(prefix);
        return;
    }
    const auto age = oldest_points_.insert(oldest_points_.end(), prefix);
    points_.emplace(prefix,
                    Point{std::move(pages), lasting ? Worth::lasting : Worth::passing, age});
    if (size() > sizes_.resume_points) {
        evict();
    }
}

void ResumePoints::supersede(PrefixId prefix, bool as_spare) {
    const auto found = points_.find(prefix);
    if (found == points_.end() || found->second.worth != Worth::passing) {
        return;
    }
    if (as_spare) {
        found->second.worth = Worth::spare;
        oldest_points_.splice(oldest_points_.begin(), oldest_points_, found->second.age);
    } else {
        erase(prefix);
    }
}

void ResumePoints::clear() {
    while (!points_.empty()) {
        erase(oldest_points_.front());
    }
    while (!copies_.empty()) {
        copies_.erase(oldest_copies_.front());
        oldest_copies_.pop_front();
    }
}

void ResumePoints::erase(PrefixId prefix) {
    oldest_points_.erase(points_.extract(prefix).mapped().age);
}

void ResumePoints::evict() {
    const PrefixId prefix = oldest_points_.front();
    if (const Point& point = points_.at(prefix);
        point.worth != Worth::spare && sizes_.host_resume_points > 0) {
        save(prefix, point.pages);
    }
    erase(prefix);
}

void ResumePoints::save(PrefixId prefix, const Pages& pages) {
    if (const auto found = copies_.find(prefix); found != copies_.end()) {
        oldest_copies_.splice(oldest_copies_.end(), oldest_copies_, found->second.age);
        return;
    }

    Copy copy = {.place = static_cast<int>(copies_.size())};
    if (copy.place == sizes_.host_resume_points) {
        copy.place = copies_.extract(oldest_copies_.front()).mapped().place;
        oldest_copies_.pop_front();
    }
    for (const std::vector<PageRef>& some : pages) {
        copy.pages.push_back(some.size());
    }
    copy.age = oldest_copies_.insert(oldest_copies_.end(), prefix);
    move(pages, copy.place, /*to_host=*/true);
    copies_.emplace(prefix, std::move(copy));
}

/// Making room may send other points to host memory, and so push this one out.
void ResumePoints::restore(PrefixId prefix) {
    const Copy copy = copies_.at(prefix);
    oldest_copies_.splice(oldest_copies_.end(), oldest_copies_, copy.age);

    Pages pages(groups());
    for (int group = 0; group < groups(); ++group) {
        while (pages[group].size() < copy.pages[group]) {
            std::optional<PageRef> page = allocate(group);
            if (!page) {
                return;
            }
            pages[group].push_back(std::move(*page));
        }
    }
    if (copies_.contains(prefix)) {
        move(pages, copy.place, /*to_host=*/false);
        add(prefix, std::move(pages), /*lasting=*/true);
    }
}

void ResumePoints::move(const Pages& pages, int place, bool to_host) {
    for (int group = 0; group < groups(); ++group) {
        int next = place * sizes_.pages_of_point(group);
        for (const PageRef& page : pages[group]) {
            moves_.push_back({page.id(), next++, to_host, 1 + group});
        }
    }
}

}  // namespace halfbyte
