#pragma once

// Back ends whose device memory is ordinary memory look inside tensors with these.

#include <algorithm>
#include <span>

#include "device/ops.h"

namespace halfbyte {

template <class Value>
std::span<Value> at(const Tensor<Value>& tensor, std::int64_t row, int head = 0) {
    Value* first = reinterpret_cast<Value*>(tensor.memory) + tensor.offset;
    return {first + row * tensor.row_stride + head * tensor.head_stride,
            static_cast<std::size_t>(tensor.width)};
}

template <class Value>
Value& value_at(const Tensor<Value>& tensor, std::int64_t row) {
    return at(tensor, row).front();
}

/// Starts to bring the values into the second-level cache.
template <class Value>
void prefetch(std::span<Value> values) {
    for (std::size_t i = 0; i < values.size(); i += 64 / sizeof(Value)) {
        __builtin_prefetch(&values[i], 0, 2);
    }
}

inline std::byte* at(const Cache& cache, std::int64_t slot, int head) {
    return reinterpret_cast<std::byte*>(cache.memory) +
           ((cache.first_slot + slot) * cache.shape.heads + head) * cache.shape.vector_bytes();
}

/// The sequence that a row belongs to, up to and including that row.
class RowContext {
public:
    RowContext(const Batch& batch, int row)
        : pages_(&value_at(batch.page_tables, value_at(batch.first_pages, row))),
          page_size_(batch.page_size),
          position_(value_at(batch.positions, row)) {}

    int position() const { return position_; }
    int page_size() const { return page_size_; }
    int length() const { return position_ + 1; }

    std::int64_t slot(int position) const {
        return std::int64_t{pages_[position / page_size_]} * page_size_ + position % page_size_;
    }

private:
    const std::int32_t* pages_;
    int page_size_;
    int position_;
};

/// The keys that a row reads: those selected, or else all that it sees.
class RowKeys {
public:
    RowKeys(const Batch& batch, int row, const Ints& selected = {})
        : context_(batch, row),
          first_(batch.first_key),
          selected_(selected ? at(selected, row).data() : nullptr),
          count_(selected ? std::min(selected.width, context_.length() - first_)
                          : context_.length() - first_) {}

    RowKeys(const op::Attend& args, int row) : RowKeys(args.batch, row, args.selected) {
        if (args.counts) {
            count_ = value_at(args.counts, row);
        } else if (args.window > 0 && count_ > args.window) {
            first_ += count_ - args.window;
            count_ = args.window;
        }
    }

    int count() const { return count_; }

    /// The position of the first key, if none are selected.
    int first() const { return first_; }

    std::int64_t slot(int key) const {
        return selected_ != nullptr ? selected_[key] : context_.slot(first_ + key);
    }

    /// The same for many keys from `first`, with a division only for each page.
    void find_slots(int first, std::span<std::int64_t> slots) const {
        if (selected_ != nullptr) {
            std::copy_n(selected_ + first, slots.size(), slots.begin());
            return;
        }
        int page_start = 0;
        int page_end = 0;
        std::int64_t page_slot = 0;
        for (std::int64_t& slot : slots) {
            const int position = first_ + first;
            if (position >= page_end) {
                page_start = position - position % context_.page_size();
                page_end = page_start + context_.page_size();
                page_slot = context_.slot(page_start);
            }
            slot = page_slot + position - page_start;
            ++first;
        }
    }

private:
    RowContext context_;
    int first_;
    const std::int32_t* selected_;
    int count_;
};

}  // namespace halfbyte
