#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <span>
#include <vector>

#include "device/backend.h"

namespace halfbyte {

/// Rows that are divided evenly among some sequences. Each continues one that holds `depth` keys.
struct Sequences {
    static constexpr int kPageSize = 16;

    int rows = 0;
    int count = 0;
    int depth = 0;

    int rows_of_each() const { return rows / count; }
    int length() const { return depth + rows_of_each(); }
    int sequence_of(int row) const { return row / rows_of_each(); }
    int position_of(int row) const { return depth + row % rows_of_each(); }
};

/// Random inputs for some of a case's rows. A row's depend only on its number, so the reference can
/// be given a few of the rows that a device gets. They cost little more to make than to copy.
class TimedInputs {
public:
    /// `rows` rise, and must outlive this.
    TimedInputs(Backend& backend, std::span<const int> rows) : backend_(backend), rows_(rows) {}

    int rows() const { return static_cast<int>(rows_.size()); }

    /// Fails if the device has no room for it.
    Floats output(int width);

    /// With a variance of 1, before `change`. Each call gives other values.
    Floats floats(int width, const std::function<float(float)>& change = {});

    // The same in the device's format for activations. BF16 holds the values exactly.
    Floats activation_output(int width);
    Floats activations(int width);

    /// A tensor with what `values_of` gives for each row's number.
    template <class Value>
    Tensor<Value> each_row(int width, const std::function<std::vector<Value>(int)>& values_of) {
        std::vector<Value> values;
        for (const int row : rows_) {
            std::ranges::copy(values_of(row), std::back_inserter(values));
        }
        return backend_.constant(values, width);
    }

    /// Only the sequences that have one of the rows get pages, and each one's are scattered.
    Batch batch(const Sequences& sequences);

    /// Random vectors, in FP8 or BF16, in all those pages.
    Cache cache(const Sequences& sequences, const CacheShape& shape);

private:
    Floats filled(const Floats& tensor, const std::function<float(float)>& change);
    std::vector<int> sequences_with_rows(const Sequences& sequences) const;
    DeviceMemory* allocate(std::size_t bytes);

    Backend& backend_;
    std::span<const int> rows_;
    std::uint64_t tensors_ = 0;  // each has a seed of its own
};

}  // namespace halfbyte
