#include "device/cpu/key_panels.h"

#include "base/rounding.h"

namespace halfbyte {
namespace {

constexpr int kPrefetchedKeys = 8;

std::size_t most_heads(const OpLimits& limits) {
    return std::max(limits.shared_heads, kJoinedHeads);
}

}  // namespace

RowRun join_rows(const Batch& batch, int first, int most, int most_keys) {
    const auto continues = [&](int row) {
        return value_at(batch.first_pages, row) == value_at(batch.first_pages, row - 1) &&
               value_at(batch.positions, row) == value_at(batch.positions, row - 1) + 1 &&
               RowKeys(batch, row).count() <= most_keys;
    };
    RowRun run = {first, 1};
    while (run.count < most && run.last() + 1 < batch.rows() && continues(run.last() + 1)) {
        ++run.count;
    }
    return run;
}

std::size_t KeyPanels::bytes(const OpLimits& limits) {
    const std::size_t width = limits.head_width + kSplitKeys + 2 * kPadding;
    return sizeof(float) * width * (3 * most_heads(limits) + kSplitKeys + kBlock);
}

KeyPanels::KeyPanels(const Kernels& kernels, const OpLimits& limits, std::byte* memory)
    : kernels_(&kernels) {
    Workspace room({memory, bytes(limits)});
    const std::size_t heads = most_heads(limits);
    const std::size_t width = limits.head_width;

    zeros_ = room.take<std::byte>(2 * width);
    widened_ = room.take<std::byte>(2 * (width + 2 * kPadding) * kSplitKeys);
    panel_ = room.take<std::byte>(2 * kBlock * std::max<std::size_t>(width, kSplitKeys));
    queries_ = room.take<std::byte>(sizeof(float) * heads * width);
    weights_ = room.take<std::byte>(sizeof(float) * heads * kSplitKeys);
    scores_ = room.take<float>(heads * (kSplitKeys + kPadding));
    for (int set = 0; set < 2; ++set) {
        sums_[set] = room.take<float>(heads * width);
        parts_[set] = room.take<SoftmaxPart>(heads);
    }
}

void KeyPanels::find(std::span<const Cache> caches, int head, const RowKeys& keys, int first,
                     int end) {
    const int count = end - first;
    caches_ = static_cast<int>(caches.size());
    padded_keys_ = round_up(count, kBlock);

    std::array<std::int64_t, kSplitKeys> slots;
    keys.find_slots(first, std::span(slots).first(count));

    std::byte* widened = widened_;
    for (int index = 0; index < caches_; ++index) {
        const Cache& cache = caches[index];
        const std::size_t vector_bytes = cache.shape.vector_bytes();
        const std::size_t token_bytes = vector_bytes * cache.shape.heads;
        const std::byte* stored = at(cache, 0, head);
        Found& found = found_.at(index);
        found.width = cache.shape.width;

        for (int key = 0; key < count; ++key) {
            found.vectors[key] = stored + slots[key] * token_bytes;
        }
        std::fill(found.vectors.begin() + count, found.vectors.begin() + padded_keys_, zeros_);

        for (int key = 0; key < count && cache.shape.format == CacheFormat::fp8_e4m3; ++key) {
            prefetch(
                std::span(found.vectors[std::min(key + kPrefetchedKeys, count - 1)], vector_bytes));
            kernels_->widen_cached(found.vectors[key], found.width, widened);
            found.vectors[key] = widened;
            widened += 2 * (found.width + (index == 0 ? 2 * kPadding : 0));
        }
    }
}

Panel KeyPanels::pack_keys(int first) const {
    const int keys = kernels_->panel_width;
    const int next = first + keys < padded_keys_ ? first + keys : first;

    Panel panel = {.data = panel_};
    for (const Found& found : std::span(found_).first(caches_)) {
        kernels_->pack_keys(&found.vectors[first], &found.vectors[next], found.width,
                            panel_ + 2 * keys * panel.columns);
        panel.columns += found.width;
    }
    return panel;
}

Panel KeyPanels::pack_values(int first_value) const {
    kernels_->pack_values(found_[0].vectors.data(), padded_keys_, first_value, panel_);
    return {.data = panel_, .columns = padded_keys_};
}

Operand KeyPanels::query_operand(int heads, int width) const {
    const ProductKernel& kernel = kernels_->product(WeightFormat::bf16);
    return {kernel, heads, width, TileRows::of(kernel), queries_};
}

Operand KeyPanels::weight_operand(int heads) const {
    const ProductKernel& kernel = kernels_->product(WeightFormat::bf16);
    return {kernel, heads, padded_keys_, TileRows::of(kernel), weights_};
}

}  // namespace halfbyte
