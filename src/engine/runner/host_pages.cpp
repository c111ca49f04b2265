#include "engine/runner/host_pages.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace halfbyte {
namespace {

constexpr int kPagesMovedTogether = 32;
constexpr int kValuesMovedTogether = 1 << 24;  // unless one page has more

}  // namespace

HostPages::HostPages(const KvCache& cache, int group, int host_pages, Backend& device)
    : device_(device), group_(group), parts_(cache.groups[group]) {
    int page_width = 0;
    for (const Floats& part : parts_) {
        page_width += part.width;
    }
    const int together = std::clamp(kValuesMovedTogether / page_width, 1, kPagesMovedTogether);

    std::vector<std::int32_t> in_order(together);
    std::iota(in_order.begin(), in_order.end(), 0);
    staged_ = device.allocate<float>(together, page_width);
    pages_ = device.allocate<std::int32_t>(together);
    in_order_ = device.constant(in_order, 1);
    memory_ = std::make_unique_for_overwrite<float[]>(std::size_t{1} * host_pages * page_width);
}

void HostPages::move(std::span<const PageMove> all) {
    std::vector<PageMove> own;
    std::ranges::copy_if(all, std::back_inserter(own),
                         [&](const PageMove& move) { return move.group == group_; });

    for (std::span<const PageMove> moves = own; !moves.empty();) {
        const auto most = moves.first(std::min<std::size_t>(moves.size(), staged_.rows));
        const auto turn = std::ranges::find(most, !moves.front().to_host, &PageMove::to_host);
        move_together({most.begin(), turn});
        moves = moves.subspan(turn - most.begin());
    }
}

void HostPages::move_together(std::span<const PageMove> moves) {
    const bool to_host = moves.front().to_host;
    if (std::exchange(unsettled_, to_host) && !to_host) {
        device_.download(pages_.first_rows(1));
    }

    std::vector<std::int32_t> ids;
    std::vector<float> values;
    for (const PageMove& move : moves) {
        ids.push_back(static_cast<std::int32_t>(move.page));
        if (!to_host) {
            values.insert(values.end(), host_page(move.place),
                          host_page(move.place) + staged_.width);
        }
    }
    const Ints pages = device_.upload(ids, pages_);
    device_.upload(values, staged_);

    int first = 0;
    for (const Floats& part : parts_) {
        const Floats staged = staged_.columns(first, part.width);
        device_.run(to_host
                        ? op::GatherRows{part, pages, staged}
                        : op::GatherRows{staged, in_order_.first_rows(pages.rows), part, pages});
        first += part.width;
    }

    for (int row = 0; to_host && row < pages.rows; ++row) {
        device_.download_later(staged_.row_range(row, 1), host_page(moves[row].place));
    }
}

}  // namespace halfbyte
