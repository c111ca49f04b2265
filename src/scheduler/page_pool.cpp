#include "scheduler/page_pool.h"

#include "base/error.h"

namespace halfbyte {

void PageRef::Release::operator()(PagePool* pool) const {
    pool->release(id);
}

void PageTable::truncate(int count) {
    while (size() > count) {
        pages_.pop_back();
    }
    copied_ = std::min(copied_, count);
}

std::vector<PageId> PageTable::ids(int first, int end) const {
    std::vector<PageId> found(end - first);
    for (int index = first; index < end; ++index) {
        found[index - first] = pages_[index].id();
    }
    return found;
}

int PageTable::mark_copied(int count) {
    return std::min(count, std::exchange(copied_, std::max(copied_, count)));
}

PagePool::PagePool(int pages) : pages_(pages) {
    free_.reserve(pages);
    for (int id = pages - 1; id >= 0; --id) {
        free_.push_back(PageId{id});
    }
}

PageRef PagePool::allocate() {
    ensure(!free_.empty(), "a page is free");
    const PageId id = free_.back();
    free_.pop_back();
    page(id).holders = 1;
    return {*this, id};
}

PageRef PagePool::share(PageId id) {
    Page& shared = page(id);
    ensure(shared.kept || shared.holders > 0, "a free page is not shared");
    if (shared.holders++ == 0) {
        idle_.erase(shared.place);
    }
    return {*this, id};
}

void PagePool::keep(PageId id) {
    ensure(page(id).holders > 0, "a page to keep is in use");
    page(id).kept = true;
}

void PagePool::forget(PageId id) {
    Page& forgotten = page(id);
    ensure(forgotten.kept, "a page to forget is kept");
    forgotten.kept = false;
    if (forgotten.holders == 0) {
        idle_.erase(forgotten.place);
        free_.push_back(id);
    }
}

PageId PagePool::longest_idle() const {
    ensure(!idle_.empty(), "a page is idle");
    return idle_.front();
}

void PagePool::release(PageId id) {
    Page& released = page(id);
    if (--released.holders > 0) {
        return;
    }
    if (released.kept) {
        released.place = idle_.insert(idle_.end(), id);
    } else {
        free_.push_back(id);
    }
}

}  // namespace halfbyte
