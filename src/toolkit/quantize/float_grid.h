#pragma once

// The little linear algebra that calibration needs, on the CPU back end's kernels.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

#include "device/cpu/kernels.h"
#include "device/cpu/thread_pool.h"

namespace halfbyte {

struct Compute {
    const Kernels& kernels;
    ThreadPool& pool;
};

/// A dense matrix of floats, at first zero.
class FloatGrid {
public:
    // Unlike a vector, calloc leaves the pages of a large grid to the threads that first use them.
    FloatGrid(int rows, int columns)
        : rows_(rows),
          columns_(columns),
          stride_(columns + kPadding),
          memory_(static_cast<float*>(std::calloc(rows * stride_ + kPadding, sizeof(float))),
                  std::free) {
        if (!memory_) {
            throw std::bad_alloc();
        }
    }

    int rows() const { return rows_; }
    int columns() const { return columns_; }

    std::span<float> operator[](int row) {
        return {first_of(row), static_cast<std::size_t>(columns_)};
    }
    std::span<const float> operator[](int row) const {
        return {first_of(row), static_cast<std::size_t>(columns_)};
    }

    /// `count` rows, from this row and column on.
    Rows view(int row, int count, int column = 0) const {
        return {first_of(row) + column, count, stride_};
    }

private:
    // One cache line. It keeps the rows of a column from falling into one set of the cache.
    static constexpr std::ptrdiff_t kPadding = 16;

    float* first_of(int row) const {
        const auto place = reinterpret_cast<std::uintptr_t>(memory_.get()) / sizeof(float);
        return memory_.get() + (kPadding - place % kPadding) + row * stride_;
    }

    int rows_;
    int columns_;
    std::ptrdiff_t stride_;
    std::unique_ptr<float, void (*)(void*)> memory_;
};

/// sums += left x right, where `left` has a column for each row of `right`. `width`, of `right` and
/// `sums`, is a multiple of 32. Each sum runs in the order of those rows.
inline void add_product(const Kernels& kernels, Rows left, Rows right, int width, Rows sums) {
    constexpr int kDepth = 192;  // so many rows of a strip of `right` stay in the first-level cache
    for (int first = 0; first < right.count; first += kDepth) {
        kernels.add_weighted({left.data + first, left.count, left.stride},
                             {right.data + first * right.stride,
                              std::min(kDepth, right.count - first), right.stride},
                             width, sums);
    }
}

}  // namespace halfbyte
