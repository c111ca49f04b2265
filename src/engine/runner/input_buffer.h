#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "base/rounding.h"
#include "device/backend.h"

namespace halfbyte {

/// A list that the host fills and the device reads.
template <class Value>
struct InputList : std::vector<Value> {
    Tensor<Value> tensor;  // once it is in an `InputBuffer`
};

using IntList = InputList<std::int32_t>;

template <class Value>
void pad_list(InputList<Value>& list, int size, const std::type_identity_t<Value>& filler) {
    ensure(std::ssize(list) <= size, "a step fits in its shape");
    list.resize(size, filler);
}

/// Takes a step's lists to the device in one upload. They lie end to end, so steps whose lists have
/// the same lengths have the same tensors.
class InputBuffer {
public:
    template <class... Values>
    void add(InputList<Values>&... lists) {
        (add_one(lists), ...);
    }

    /// Takes the lists so far as the longest that will come, and drops them.
    void allocate(Backend& device) {
        room_ = device.allocate<std::byte>(static_cast<int>(bytes_.size()));
        bytes_.clear();
    }

    /// Sends the lists so far, and starts anew.
    void upload(Backend& device) {
        device.upload(bytes_, room_);
        bytes_.clear();
    }

private:
    template <class Value>
    void add_one(InputList<Value>& list) {
        bytes_.resize(round_up(bytes_.size(), sizeof(Value)));  // a tensor's offset counts values
        list.tensor = {.memory = room_.memory,
                       .offset = static_cast<std::int64_t>(bytes_.size() / sizeof(Value)),
                       .rows = static_cast<int>(list.size()),
                       .width = 1,
                       .row_stride = 1};
        const auto bytes = std::as_bytes(std::span(list.data(), list.size()));
        bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
    }

    std::vector<std::byte> bytes_;
    Tensor<std::byte> room_;
};

}  // namespace halfbyte
