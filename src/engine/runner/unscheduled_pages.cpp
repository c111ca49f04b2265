#include "engine/runner/unscheduled_pages.h"

namespace halfbyte {

void UnscheduledPages::extend(PlanEntry& entry) {
    const auto fill = [&](std::vector<PageId>& table, int count, int& next, int pool) {
        for (; std::ssize(table) < count; next = (next + 1) % pool) {
            table.push_back(PageId{next});
        }
    };
    fill(entry.pages, divide_up(entry.reach(), capacity_.page_size), next_[0], capacity_.pages);

    const std::vector<WindowGroup>& groups = capacity_.groups.windows;
    entry.windows.resize(groups.size());
    for (std::size_t index = 0; index < groups.size(); ++index) {
        const WindowGroup& group = groups[index];
        WindowPatch& window = entry.windows[index];
        const int first = group.first_page(entry.start);
        const auto old = std::min<std::ptrdiff_t>(first - window.first, std::ssize(window.pages));

        window.pages.erase(window.pages.begin(), window.pages.begin() + old);
        window.first = first;
        fill(window.pages, divide_up(entry.reach(), group.page_size) - first, next_[1 + index],
             group.pages);
    }
    entry.state = {.held = entry.start, .settled = entry.end() - entry.start - entry.drafts};
}

}  // namespace halfbyte
