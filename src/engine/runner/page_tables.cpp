#include "engine/runner/page_tables.h"

#include <algorithm>
#include <limits>

#include "base/rounding.h"

namespace halfbyte {
namespace {

bool is_patch(const PlanEntry& entry) {
    return entry.kept_pages > 0 &&
           entry.pages.size() <= PageTables::kPatchesOfRow * entry.tokens.size();
}

std::int32_t number_of(PageId page) {
    return static_cast<std::int32_t>(page);
}

}  // namespace

PageTables::PageTables(const Capacity& capacity, Backend& device)
    : table_pages_(divide_up(capacity.context_length, capacity.page_size)) {
    const std::int64_t pages = std::int64_t{capacity.max_running} * table_pages_ + kPaddingPages;
    if (pages > std::numeric_limits<int>::max()) {
        fail(
            "{} requests of {} tokens need too many pages; lower --max-running-requests or raise "
            "--page-size",
            capacity.max_running, capacity.context_length);
    }
    all_ = device.allocate<std::int32_t>(static_cast<int>(pages));
}

PageTables::Patches PageTables::patches_for(const StepPlan& plan) const {
    Patches patches;
    for (const PlanEntry& entry : plan.entries) {
        if (is_patch(entry)) {
            for (int place = first_changed(entry); const PageId page : entry.pages) {
                patches.places.add(static_cast<int>(patches.pages.size()), place++);
                patches.pages.push_back(number_of(page));
            }
        }
    }
    return patches;
}

void PageTables::upload_long_changes(const StepPlan& plan, Backend& device) const {
    for (const PlanEntry& entry : plan.entries) {
        if (!is_patch(entry)) {
            std::vector<std::int32_t> pages(entry.pages.size());
            std::ranges::transform(entry.pages, pages.begin(), number_of);
            device.upload(pages,
                          all_.row_range(first_changed(entry), static_cast<int>(pages.size())));
        }
    }
}

int PageTables::first_changed(const PlanEntry& entry) const {
    ensure(entry.kept_pages + std::ssize(entry.pages) <= table_pages_,
           "a sequence's pages fit in the context");
    return first_page(entry.request_slot) + entry.kept_pages;
}

}  // namespace halfbyte
