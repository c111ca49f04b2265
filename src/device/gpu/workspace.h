#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include "base/format_bytes.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "base/rounding.h"
#include "device/tensor.h"

namespace halfbyte::gpu {

inline constexpr std::size_t kAlignment = 256;  // of all that is allocated or taken

/// Memory that an op may use until it ends.
class Workspace {
public:
    explicit Workspace(std::span<std::byte> room) : room_(room) {}

    bool has_room_for(std::size_t bytes) const { return bytes + kSlack <= room_.size(); }

    /// How many of `rows` fit at once, in a few `take`s. Fails if none does.
    int rows_that_fit(int rows, std::size_t row_bytes) const {
        if (!has_room_for(row_bytes)) {
            fail("one row of an op needs {} of the GPU's workspace, which has {}",
                 format_bytes(row_bytes), format_bytes(room_.size()));
        }
        return static_cast<int>(std::min<std::size_t>(rows, (room_.size() - kSlack) / row_bytes));
    }

    template <class Value>
    Value* take(std::size_t count) {
        const std::size_t bytes = round_up(count * sizeof(Value), kAlignment);
        ensure(bytes <= room_.size(),
               "an op takes no more of the workspace than it has found to fit");
        return reinterpret_cast<Value*>(std::exchange(room_, room_.subspan(bytes)).data());
    }

    template <class Value>
    Tensor<Value> tensor(int rows, int width) {
        auto* memory = reinterpret_cast<DeviceMemory*>(take<Value>(std::size_t{1} * rows * width));
        return {.memory = memory, .rows = rows, .width = width, .row_stride = width};
    }

private:
    static constexpr std::size_t kSlack = 16 * kAlignment;  // for the padding of those few

    std::span<std::byte> room_;
};

}  // namespace halfbyte::gpu
