#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>

namespace halfbyte::gpu {

/// Downloads that land in a driver's own memory, and go on from there once they are waited for.
class Arrivals {
public:
    void expect(std::span<const std::byte> landing, std::byte* to) {
        waiting_.push_back({landing, to});
    }

    std::size_t waiting() const { return waiting_.size(); }

    /// Since the start.
    std::int64_t count() const { return delivered_ + std::ssize(waiting_); }

    void deliver_first(std::int64_t count) {
        for (; delivered_ < count; ++delivered_) {
            std::ranges::copy(waiting_.front().landing, waiting_.front().to);
            waiting_.pop_front();
        }
    }

private:
    struct Arrival {
        std::span<const std::byte> landing;
        std::byte* to;
    };

    std::deque<Arrival> waiting_;
    std::int64_t delivered_ = 0;
};

}  // namespace halfbyte::gpu
