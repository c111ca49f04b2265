#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace halfbyte::gpu::emulator {

/// A lane's asynchronous work, which it commits in groups. Nothing is done before a wait needs it.
template <class Work>
class InFlight {
public:
    void start(const Work& work) { started_.push_back({work, committed_}); }

    void commit() { ++committed_; }

    void wait(int groups_left) {
        for (; is_due(groups_left); started_.pop_front()) {
            started_.front().work();
        }
    }

    /// What such a wait needs, for the caller to do.
    std::vector<Work> take(int groups_left) {
        std::vector<Work> due;
        for (; is_due(groups_left); started_.pop_front()) {
            due.push_back(started_.front().work);
        }
        return due;
    }

    /// Committed or not.
    std::vector<Work> take_all() { return take(-1); }

    void forget() { started_.clear(); }

private:
    struct Started {
        Work work;
        int group;
    };

    bool is_due(int groups_left) const {
        return !started_.empty() && started_.front().group < committed_ - groups_left;
    }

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

/// A lane's share of a `wgmma`.
struct RowProduct {
    std::array<std::uint32_t, 4> a;
    const std::uint16_t* rows;
    int part;
    std::span<float> sums;
    bool adds;
};

/// With the two fences that a product needs before it.
struct RowProducts {
    void forget() {
        started.forget();
        has_begun = false;
        lacks_proxy_fence = true;
    }

    InFlight<RowProduct> started;
    bool has_begun = false;
    bool lacks_proxy_fence = true;  // from the start, since ordinary stores go unnoticed
};

struct LaneWork {
    InFlight<Copy> copies;
    RowProducts products;
};

}  // namespace halfbyte::gpu::emulator
