#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/requester.h"

namespace halfbyte {

/// What glibc takes for an allocation of this size.
constexpr std::size_t heap_bytes(std::size_t size) {
    return size == 0 ? 0 : std::max<std::size_t>(32, (size + 23) / 16 * 16);
}

/// The memory and the progress of one stage of a requester's work. It is cheap enough to be told of
/// every small step, as it seldom asks the budget or the clock. Whatever it throws is a CutShort.
class Meter {
public:
    Meter() = default;

    /// `what` begins a refusal, such as "tokenizing the prompt".
    Meter(Requester requester, const char* what)
        : requester_(std::move(requester)), what_(what), held_(requester_.reservation()) {}

    const Requester& requester() const { return requester_; }

    /// Call it before allocating.
    void spend(std::size_t bytes) {
        if (spent_ + bytes > held_.bytes()) {
            held_.resize(spent_ + bytes + kSpareBytes, what_);
        }
        spent_ += bytes;
    }

    /// Of what was spent, once it is freed.
    void refund(std::size_t bytes) {
        spent_ -= bytes;
        if (held_.bytes() > spent_ + 4 * kSpareBytes) {
            held_.try_resize(spent_ + kSpareBytes);
        }
    }

    /// Notes work that is like reading so many bytes.
    void advance(std::size_t bytes) {
        unchecked_ += bytes;
        if (unchecked_ >= kBytesBetweenChecks) {
            unchecked_ = 0;
            requester_.check_present();
        }
    }

private:
    static constexpr std::size_t kSpareBytes = 8 << 10;
    static constexpr std::size_t kBytesBetweenChecks = 16 << 10;

    Requester requester_;
    const char* what_ = "";
    Reservation held_;
    std::size_t spent_ = 0;
    std::size_t unchecked_ = 0;
};

}  // namespace halfbyte
