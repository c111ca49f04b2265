#include "scheduler/resume_points.h"

namespace halfbyte {

ResumePoints::ResumePoints(const CacheGroups& groups) : sizes_(groups) {
    for (const WindowGroup& window : groups.windows) {
        pools_.emplace_back(window.pages);
    }
    if (groups.has_states) {
        pools_.emplace_back(groups.resume_points);
    }
    for (int place = groups.host_resume_points - 1; place >= 0; --place) {
        free_places_.push_back(place);
    }
}

std::optional<PageRef> ResumePoints::allocate(int group) {
    PagePool& pool = pools_[group];
    while (pool.free_pages() == 0 && !points_.empty()) {
        evict(point_order_.next());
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
    point.lasting = true;
    point_order_.touch(prefix);

    Pages shared(groups());
    for (int group = 0; group < groups(); ++group) {
        for (const PageRef& page : point.pages[group]) {
            shared[group].push_back(share(group, page));
        }
    }
    return shared;
}

void ResumePoints::add(PrefixId prefix, Pages pages, bool lasting, const std::string& tenant) {
    if (points_.contains(prefix)) {
        use(prefix);
        return;
    }
    points_.emplace(prefix, Point{std::move(pages), lasting});
    point_order_.add(prefix, tenant);
    if (size() > sizes_.resume_points) {
        evict(point_order_.next());
    }
}

void ResumePoints::supersede(PrefixId prefix, bool as_spare) {
    const auto found = points_.find(prefix);
    if (found == points_.end() || found->second.lasting) {
        return;
    }
    if (as_spare) {
        point_order_.make_spare(prefix);
    } else {
        erase(prefix);
    }
}

void ResumePoints::evict(PrefixId prefix) {
    const auto found = points_.find(prefix);
    if (found != points_.end() && !point_order_.is_spare(prefix) && sizes_.host_resume_points > 0) {
        save(prefix, found->second.pages);
    }
    erase(prefix);
}

void ResumePoints::erase(PrefixId prefix) {
    if (points_.erase(prefix) > 0) {
        point_order_.erase(prefix);
    }
}

void ResumePoints::erase_copy(PrefixId prefix) {
    if (const auto copy = copies_.extract(prefix)) {
        free_places_.push_back(copy.mapped().place);
        copy_order_.erase(prefix);
    }
}

void ResumePoints::clear() {
    while (!points_.empty()) {
        erase(points_.begin()->first);
    }
    while (!copies_.empty()) {
        erase_copy(copies_.begin()->first);
    }
}

void ResumePoints::save(PrefixId prefix, const Pages& pages) {
    if (copies_.contains(prefix)) {
        copy_order_.touch(prefix);
        return;
    }
    if (free_places_.empty()) {
        erase_copy(copy_order_.next());
    }

    Copy copy = {.place = free_places_.back()};
    free_places_.pop_back();
    for (const std::vector<PageRef>& some : pages) {
        copy.pages.push_back(some.size());
    }
    move(pages, copy.place, /*to_host=*/true);
    copies_.emplace(prefix, std::move(copy));
    copy_order_.add(prefix, point_order_.tenant_of(prefix));
}

/// Making room may send other points to host memory, and so push this one out.
void ResumePoints::restore(PrefixId prefix) {
    const Copy copy = copies_.at(prefix);
    const std::string tenant = copy_order_.tenant_of(prefix);
    copy_order_.touch(prefix);

    Pages pages(groups());
    for (int group = 0; group < groups(); ++group) {
        while (pages[group].size() < copy.pages[group]) {
            std::optional<PageRef> page = allocate(group);
            if (!page) {
                erase_copy(prefix);
                return;
            }
            pages[group].push_back(std::move(*page));
        }
    }
    if (copies_.contains(prefix)) {
        move(pages, copy.place, /*to_host=*/false);
        add(prefix, std::move(pages), /*lasting=*/true, tenant);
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
