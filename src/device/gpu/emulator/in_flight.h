#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>

namespace halfbyte::gpu::emulator {

/// A lane's asynchronous work, which it commits in groups. Nothing is done before a wait needs it.
template <class Work>
class InFlight {
public:
    void start(const Work& work) { started_.push_back({work, committed_}); }

    void commit() { ++committed_; }

    void wait(int groups_left) {
        while (!started_.empty() && started_.front().group < committed_ - groups_left) {
            started_.front().work();
            started_.pop_front();
        }
    }

    void forget() { started_.clear(); }

private:
    struct Started {
        Work work;
        int group;
    };

    std::deque<Started> started_;
    int committed_ = 0;
};

class Copy {
public:
    Copy(void* to, std::span<const std::byte> bytes)
        : to_(static_cast<std::byte*>(to)), size_(bytes.size()) {
        std::ranges::copy(bytes, bytes_.begin());
    }

    void operator()() const { std::copy_n(bytes_.begin(), size_, to_); }

private:
    std::byte* to_;
    std::size_t size_;
    std::array<std::byte, 16> bytes_ = {};
};

/// Whatever else a lane has started.
using Deferred = std::function<void()>;

struct LaneWork {
    InFlight<Copy> copies;
    InFlight<Deferred> products;
};

}  // namespace halfbyte::gpu::emulator
