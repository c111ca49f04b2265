#include "device/cpu/key_panels.h"

#include "base/rounding.h"

namespace halfbyte {
namespace {

constexpr int kPrefetchedKeys = 8;
constexpr int kLineBytes = 64;

// So many values of each key are packed at once. Tokens often lie a power of two apart, so their
// lines push each other out of the cache before a second pass could come back to them.
constexpr int kPackedValues = 128;

std::size_t most_heads(const OpLimits& limits) {
    return std::max(limits.shared_heads, kJoinedHeads);
}

}  // namespace

RowRun join_rows(const Batch& batch, int first, int most, int most_keys) {
    const auto continues = [&](int row) {
        const int step = value_at(batch.positions, row) - value_at(batch.positions, row - 1);
        return value_at(batch.first_pages, row) == value_at(batch.first_pages, row - 1) &&
               (step == 0 || step == 1) && RowKeys(batch, row).count() <= most_keys;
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
    panel_ = room.take<std::byte>(
        2 * std::max<std::size_t>(kBlock * width, kPackedValues * (kSplitKeys + kPadding)));
    queries_ = room.take<std::byte>(sizeof(float) * heads * width);
    weights_ = room.take<std::byte>(sizeof(float) * heads * kSplitKeys);
    scores_ = room.take<float>(heads * (kSplitKeys + kPadding));
    for (int set = 0; set < 2; ++set) {
        sums_[set] = room.take<float>(heads * width);
        parts_[set] = room.take<SoftmaxPart>(heads);
    }
}

void KeyPanels::locate(const RowKeys& keys, KeyRange range) {
    const KeyRange padded = range.in_whole_blocks();
    padded_keys_ = padded.count();
    located_ = {range.first - padded.first, range.end - padded.first};
    keys.find_slots(range.first, std::span(slots_).subspan(located_.first, range.count()));
}

void KeyPanels::find(std::span<const Cache> caches, int head) {
    const auto [first, end] = located_;
    caches_ = static_cast<int>(caches.size());

    std::byte* widened = widened_;
    for (int index = 0; index < caches_; ++index) {
        const Cache& cache = caches[index];
        const std::size_t vector_bytes = cache.shape.vector_bytes();
        const std::size_t token_bytes = vector_bytes * cache.shape.heads;
        const std::byte* stored = at(cache, 0, head);
        Found& found = found_.at(index);
        found.width = cache.shape.width;

        std::fill_n(found.vectors.begin(), first, zeros_);
        for (int key = first; key < end; ++key) {
            found.vectors[key] = stored + slots_[key] * token_bytes;
        }
        std::fill(found.vectors.begin() + end, found.vectors.begin() + padded_keys_, zeros_);

        for (int key = first; key < end && cache.shape.format == CacheFormat::fp8_e4m3; ++key) {
            prefetch(
                std::span(found.vectors[std::min(key + kPrefetchedKeys, end - 1)], vector_bytes));
            kernels_->widen_cached(found.vectors[key], found.width, widened);
            found.vectors[key] = widened;
            widened += 2 * (found.width + (index == 0 ? 2 * kPadding : 0));
        }
    }
}

void KeyPanels::look_ahead(const Cache& cache, int head, const RowKeys& keys, KeyRange range,
                           int blocks) {
    std::array<std::int64_t, kSplitKeys> slots;
    keys.find_slots(range.first, std::span(slots).first(range.count()));

    const int bytes = static_cast<int>(cache.shape.vector_bytes());
    const std::byte* stored = at(cache, 0, head);
    for (int key = 0; key < range.count(); ++key) {
        wanted_[key] = stored + slots[key] * cache.shape.heads * bytes;
    }
    const int lines = range.count() * divide_up(bytes, kLineBytes);
    lookahead_ = {wanted_.data(), wanted_.data() + range.count(), bytes,
                  divide_up(lines, std::max(blocks, 1))};
}

Panel KeyPanels::new_panel() {
    return {.data = panel_, .lookahead = lookahead_.next == lookahead_.end ? nullptr : &lookahead_};
}

Panel KeyPanels::pack_keys(int first) {
    const int keys = kernels_->panel_width;
    const int next = first + keys < padded_keys_ ? first + keys : first;

    Panel panel = new_panel();
    for (const Found& found : std::span(found_).first(caches_)) {
        kernels_->pack_keys(&found.vectors[first], &found.vectors[next], found.width,
                            panel_ + 2 * keys * panel.columns);
        panel.columns += found.width;
    }
    return panel;
}

Panel KeyPanels::pack_values(int first_value) {
    const Found& found = found_.front();
    const std::size_t stride = 2 * kernels_->panel_width * kSplitKeys + kLineBytes;
    if (first_value % kPackedValues == 0) {
        kernels_->pack_values(found.vectors.data(), padded_keys_, first_value,
                              std::min(first_value + kPackedValues, found.width), panel_, stride);
    }
    Panel panel = new_panel();
    panel.data += first_value % kPackedValues / kernels_->panel_width * stride;
    panel.columns = padded_keys_;
    return panel;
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
