#pragma once

#include <cstdint>
#include <vector>

#include "device/backend.h"

namespace halfbyte {

/// The rows of a tensor of any values, to be copied and never computed with.
template <class Value>
Floats as_floats(const Tensor<Value>& tensor) {
    constexpr int kBytes = sizeof(Value);
    static_assert(kBytes % sizeof(float) == 0);
    constexpr int kFloats = kBytes / sizeof(float);
    return {.memory = tensor.memory,
            .offset = tensor.offset * kFloats,
            .rows = tensor.rows,
            .width = tensor.width * kFloats,
            .row_stride = tensor.row_stride * kFloats,
            .format = tensor.format};
}

/// Which rows of one tensor go to which of another.
struct RowMoves {
    std::vector<std::int32_t> from;
    std::vector<std::int32_t> to;

    void add(int from_row, int to_row) {
        from.push_back(from_row);
        to.push_back(to_row);
    }
};

/// The device's side of `RowMoves`.
class RowMover {
public:
    RowMover() = default;
    RowMover(Backend& device, int most_rows)
        : device_(&device),
          from_(device.allocate<std::int32_t>(most_rows)),
          to_(device.allocate<std::int32_t>(most_rows)) {}

    void upload(const RowMoves& moves) {
        rows_ = device_->upload(moves.from, from_).rows;
        device_->upload(moves.to, to_);
    }

    template <class Value>
    void run(const Tensor<Value>& from, const Tensor<Value>& to) const {
        if (rows_ > 0) {
            device_->run(op::GatherRows{as_floats(from), from_.first_rows(rows_), as_floats(to),
                                        to_.first_rows(rows_)});
        }
    }

private:
    Backend* device_ = nullptr;
    Ints from_;
    Ints to_;
    int rows_ = 0;
};

}  // namespace halfbyte
