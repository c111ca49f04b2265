#include "engine/runner/page_tables.h"

#include <algorithm>
#include <limits>

#include "base/rounding.h"

namespace halfbyte {
namespace {

std::int32_t number_of(PageId page) {
    return static_cast<std::int32_t>(page);
}

}  // namespace

PageTables::PageTables(const Capacity& capacity, Backend& device)
    : table_pages_(divide_up(capacity.context_length, capacity.page_size)) {
    for (const WindowGroup& window : capacity.groups.windows) {
        table_pages_ = std::max(table_pages_, divide_up(capacity.context_length, window.page_size));
    }
    const std::int64_t of_group = std::int64_t{capacity.max_running} * table_pages_ + kPaddingPages;
    const std::int64_t pages = of_group * (1 + std::ssize(capacity.groups.windows));
    if (pages > std::numeric_limits<int>::max()) {
        fail(
            "{} requests of {} tokens need too many pages; lower --max-running-requests or raise "
            "--page-size",
            capacity.max_running, capacity.context_length);
    }
    group_size_ = static_cast<int>(of_group);
    all_ = device.allocate<std::int32_t>(static_cast<int>(pages));
}

PageTables::Patches PageTables::patches_for(const StepPlan& plan) const {
    Patches patches;
    for_each_change(plan, [&](int place, std::span<const PageId> pages, bool is_patch) {
        for (const PageId page : pages.first(is_patch ? pages.size() : 0)) {
            patches.places.add(static_cast<int>(patches.pages.size()), place++);
            patches.pages.push_back(number_of(page));
        }
    });
    return patches;
}

void PageTables::upload_long_changes(const StepPlan& plan, Backend& device) const {
    for_each_change(plan, [&](int place, std::span<const PageId> pages, bool is_patch) {
        if (!is_patch) {
            std::vector<std::int32_t> numbers(pages.size());
            std::ranges::transform(pages, numbers.begin(), number_of);
            device.upload(numbers, all_.row_range(place, static_cast<int>(pages.size())));
        }
    });
}

void PageTables::for_each_change(const StepPlan& plan, UseChange use) const {
    for (const PlanEntry& entry : plan.entries) {
        int table = first_page(entry.request_slot);
        const auto change = [&](int first, std::span<const PageId> pages) {
            ensure(first + std::ssize(pages) <= table_pages_,
                   "a sequence's pages fit in the context");
            if (!pages.empty()) {
                use(table + first, pages,
                    first > 0 && pages.size() <= kPatchesOfRow * entry.tokens.size());
            }
            table += group_size_;
        };
        change(entry.kept_pages, entry.pages);
        for (const WindowPatch& window : entry.windows) {
            change(window.first, window.pages);
        }
    }
}

}  // namespace halfbyte
