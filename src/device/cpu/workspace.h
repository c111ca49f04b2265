#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "base/error.h"
#include "base/numbers.h"
#include "base/rounding.h"

namespace halfbyte {

/// Scratch memory of a fixed size. An op with more work than fits does it in waves.
class Workspace {
public:
    static constexpr std::size_t kAlignment = 64;

    Workspace() = default;
    explicit Workspace(std::span<std::byte> memory) : memory_(memory) {}

    std::size_t capacity() const { return memory_.size(); }
    void clear() { used_ = 0; }

    /// Whether `bytes` more would stay within `limit`, however they are divided among a few takes.
    bool fits(std::size_t bytes, std::size_t limit) const {
        return used_ + bytes + 8 * kAlignment <= std::min(limit, capacity());
    }

    template <class Value>
    Value* take(std::size_t count) {
        std::byte* first = memory_.data() + used_;
        used_ += round_up(count * sizeof(Value), kAlignment);
        ensure(used_ <= memory_.size(), "the workspace was reserved large enough");
        return reinterpret_cast<Value*>(first);
    }

private:
    std::span<std::byte> memory_;
    std::size_t used_ = 0;
};

/// A wave ends near this size, so that what one stage writes is still cached for the next.
inline constexpr std::size_t kWaveBytes = std::size_t{16} << 20;

}  // namespace halfbyte
