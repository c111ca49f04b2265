#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "scheduler/step_plan.h"

namespace halfbyte {

class PagePool;

/// Holds one page for as long as it lives. The pool must outlive it.
class PageRef {
public:
    PageId id() const { return hold_.get_deleter().id; }

private:
    friend class PagePool;

    struct Release {
        PageId id;
        void operator()(PagePool* pool) const;
    };

    PageRef(PagePool& pool, PageId id) : hold_(&pool, Release{id}) {}

    std::unique_ptr<PagePool, Release> hold_;
};

/// A sequence's pages, in order. It lets go of the last first, so that a cached page always falls
/// idle, and is evicted, before the pages that lead up to it.
class PageTable {
public:
    PageTable() = default;
    PageTable(PageTable&&) noexcept = default;
    ~PageTable() { truncate(0); }

    int size() const { return static_cast<int>(pages_.size()); }
    PageId operator[](int index) const { return pages_[index].id(); }
    std::vector<PageId> ids(int first, int end) const;

    /// Notes that a copy elsewhere gets the first `count` pages. Returns how many of them, from the
    /// start, it has already.
    int mark_copied(int count);

    void append(PageRef page) { pages_.push_back(std::move(page)); }

    /// Keeps the first `count` pages at most.
    void truncate(int count);

    /// Returns the page that was there.
    PageRef replace(int index, PageRef page) {
        copied_ = std::min(copied_, index);
        return std::exchange(pages_[index], std::move(page));
    }

private:
    std::vector<PageRef> pages_;
    int copied_ = 0;
};

/// Accounts for the pages of the KV cache. A page is used while a `PageRef` holds it. After that
/// it is idle if its content is to be kept, and free if not.
class PagePool {
public:
    explicit PagePool(int pages);
    PagePool(const PagePool&) = delete;
    PagePool& operator=(const PagePool&) = delete;

    int free_pages() const { return static_cast<int>(free_.size()); }
    int idle_pages() const { return static_cast<int>(idle_.size()); }
    int used_pages() const { return static_cast<int>(pages_.size()) - free_pages() - idle_pages(); }
    int holders(PageId id) const { return pages_[static_cast<int>(id)].holders; }

    /// There must be a free page.
    PageRef allocate();

    /// One more hold on a page that is kept or used.
    PageRef share(PageId id);

    /// Keeps a used page's content after its last holder has gone.
    void keep(PageId id);

    /// Undoes `keep`, and so frees the page if it is idle.
    void forget(PageId id);

    /// There must be an idle page.
    PageId longest_idle() const;

private:
    friend class PageRef;

    struct Page {
        int holders = 0;
        bool kept = false;
        std::list<PageId>::iterator place;  // in `idle_`, while it is idle
    };

    Page& page(PageId id) { return pages_[static_cast<int>(id)]; }
    void release(PageId id);

    std::vector<Page> pages_;
    std::vector<PageId> free_;  // a stack, so that memory once touched is used again first
    std::list<PageId> idle_;    // longest idle first
};

}  // namespace halfbyte
