#pragma once

#include "device/backend.h"
#include "engine/runner/input_buffer.h"

namespace halfbyte {

/// Which rows of one tensor go to which of another.
struct RowMoves {
    IntList from;
    IntList to;

    void add(int from_row, int to_row) {
        from.push_back(from_row);
        to.push_back(to_row);
    }

    /// With moves that do nothing.
    void pad(int count) {
        pad_list(from, count, 0);
        pad_list(to, count, op::kNoRow);
    }

    void add_to(InputBuffer& buffer) { buffer.add(from, to); }

    /// Once that buffer is on the device.
    template <class Value>
    void run(Backend& device, const Tensor<Value>& source, const Tensor<Value>& target) const {
        if (!from.empty()) {
            device.run(
                op::GatherRows{as_floats(source), from.tensor, as_floats(target), to.tensor});
        }
    }
};

}  // namespace halfbyte
