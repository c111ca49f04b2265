#pragma once

#include <atomic>
#include <cstddef>
#include <memory_resource>

#include "base/memory_budget.h"

namespace halfbyte::grammar {

/// What the allocator may add to a block.
inline constexpr std::size_t kAroundBlock = 32;

class OutOfMemory : public Error {
public:
    using Error::Error;
};

/// The memory of one part of a grammar, under its limit and reserved before it is taken. A
/// container that allocates from it is counted exactly. For one thread at a time.
class Account final : public std::pmr::memory_resource {
public:
    Account(Reservation reservation, std::size_t limit);

    /// Throws OutOfMemory or OverBudget, and then nothing is taken.
    void take(std::size_t bytes);
    void give(std::size_t bytes) { used_.store(used() - bytes, std::memory_order_relaxed); }

    /// Any thread may ask.
    std::size_t used() const { return used_.load(std::memory_order_relaxed); }

    /// Until this is called, the most that was ever used stays reserved.
    void trim();
    std::size_t reserved() const { return reservation_.bytes(); }

    /// Ends the account. So many of its bytes stay reserved, for what the work has made.
    Reservation close(std::size_t kept);

private:
    void* do_allocate(std::size_t bytes, std::size_t alignment) override;
    void do_deallocate(void* block, std::size_t bytes, std::size_t alignment) override;
    bool do_is_equal(const memory_resource& other) const noexcept override {
        return this == &other;
    }

    Reservation reservation_;
    std::size_t limit_;
    std::atomic<std::size_t> used_ = 0;
};

/// Bytes that are taken from an account for as long as this lives.
class Held {
public:
    explicit Held(Account& account, std::size_t bytes = 0) : account_(account) { add(bytes); }
    ~Held() { account_.give(bytes_); }

    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

    void add(std::size_t bytes) {
        account_.take(bytes);
        bytes_ += bytes;
    }

    void raise_to(std::size_t bytes) { add(bytes > bytes_ ? bytes - bytes_ : 0); }

private:
    Account& account_;
    std::size_t bytes_ = 0;
};

}  // namespace halfbyte::grammar
