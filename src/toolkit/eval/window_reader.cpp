#include "toolkit/eval/window_reader.h"

#include <algorithm>
#include <numeric>

#include "base/numbers.h"
#include "base/progress.h"

namespace halfbyte::eval {
namespace {

constexpr int kPageSize = 16;

std::vector<std::int32_t> count_from(int first, int count) {
    std::vector<std::int32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return numbers;
}

}  // namespace

WindowReader::WindowReader(DeviceModel& model, int longest_window) : model_(model) {
    Backend& device = *model.backend;
    const int pages = divide_up(longest_window, kPageSize);
    const CacheFormat format = device.cache_format(model.cache_format);

    const std::size_t cache_bytes = kv_bytes_per_token(model.config, format) * longest_window;
    if (const std::size_t free = device.free_bytes(); cache_bytes > free) {
        fail("a window of {} tokens needs a cache of {}, but only {} is free; lower --window",
             longest_window, format_bytes(cache_bytes), format_bytes(free));
    }

    device.reserve(op_limits(model.config, longest_window));
    activations_ = Activations::allocate(model.config, kChunkRows, device);
    cache_ = allocate_kv_cache(model.config, format, pages * kPageSize, device);
    tokens_ = device.allocate<TokenId>(kChunkRows);
    positions_ = device.allocate<std::int32_t>(kChunkRows);
    first_pages_ = device.constant(std::vector<std::int32_t>(kChunkRows, 0), 1);
    page_table_ = device.constant(count_from(0, pages), 1);
}

void WindowReader::read(std::span<const TokenId> window,
                        FunctionRef<void(const Floats& states)> take) {
    Backend& device = *model_.backend;
    const int size = static_cast<int>(window.size());

    for (int first = 0; first < size; first += kChunkRows) {
        const int rows = std::min(kChunkRows, size - first);
        const std::span chunk = window.subspan(first, rows);
        const Ints tokens = device.upload(std::vector(chunk.begin(), chunk.end()), tokens_);
        const Batch batch = {
            .positions = device.upload(count_from(first, rows), positions_),
            .first_pages = first_pages_.first_rows(rows),
            .page_tables = page_table_,
            .page_size = kPageSize,
        };
        take(Forward(model_.config, device, batch, activations_)
                 .run(model_.weights, cache_, tokens));
    }
}

}  // namespace halfbyte::eval
