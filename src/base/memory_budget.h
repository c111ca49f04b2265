#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "base/error.h"

namespace halfbyte {

/// Work that was cut short from outside. Code that rewords its input's errors lets this pass.
class CutShort : public Error {
public:
    using Error::Error;
};

class Reservation;

class OverBudget : public CutShort {
public:
    OverBudget(const std::string& message, bool could_fit) : CutShort(message), passes(could_fit) {}

    bool passes;  // the same would fit once others have given theirs back
};

/// The memory that all requests together may hold. It counts, and allocates nothing. Thread-safe.
///
/// Nothing is taken back from a request, so room is kept instead. A tenant stops growing when it
/// holds a few times what is still free, large holdings leave a part for small ones, and new
/// work leaves a part for the answers that are under way.
class MemoryBudget {
public:
    /// Frees up to about so many bytes of a cache. It runs without the budget's lock.
    using Reclaim = std::function<void(std::size_t bytes)>;

    /// A server with a single tenant has nobody to keep room for.
    MemoryBudget(std::size_t bytes, bool has_several_tenants);

    /// Called before anything is refused. Once this returns, the last one is no longer running.
    void on_shortage(Reclaim reclaim);

    /// What is held stays so, even above the new size.
    void set_bytes(std::size_t bytes) { bytes_ = bytes; }

    std::size_t bytes() const { return bytes_; }
    std::size_t held() const;

    /// The most that was ever held at once.
    std::size_t peak() const;

private:
    friend class Reservation;

    /// These return the bytes that are lacking, which are 0 on success.
    std::size_t shortfall(std::size_t total, std::size_t of_tenant, std::size_t of_holder,
                          bool under_way) const;
    std::size_t try_change(const Reservation& holder, std::size_t to);

    bool could_fit(const Reservation& holder, std::size_t bytes) const;
    bool change(const Reservation& holder, std::size_t to);

    std::atomic<std::size_t> bytes_;
    const bool has_several_tenants_;

    std::shared_mutex reclaiming_;
    Reclaim reclaim_;

    mutable std::mutex mutex_;
    std::map<std::string, std::size_t> tenants_;
    std::size_t held_ = 0;
    std::size_t peak_ = 0;
};

/// One holder's part of a budget, which it gives back when it is destroyed. It is taken before the
/// memory is. For one thread at a time.
class Reservation {
public:
    /// The sum of one request's reservations, by which it is judged whether it could ever fit.
    using Tally = std::shared_ptr<std::atomic<std::size_t>>;

    /// Without a budget it only counts.
    Reservation() = default;
    Reservation(std::shared_ptr<MemoryBudget> budget, std::string tenant, Tally tally = {});
    Reservation(Reservation&& other) noexcept;
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();

    std::size_t bytes() const { return bytes_; }

    /// Shrinking always succeeds. After a failure it holds what it held.
    bool try_resize(std::size_t bytes);

    /// Throws OverBudget, whose message begins with `what`, such as "the answer".
    void resize(std::size_t bytes, std::string_view what);

    /// Throws as `resize` would on an idle server, and takes nothing.
    void check_could_fit(std::size_t bytes, std::string_view what) const;

    /// At most once.
    void count_in(Tally tally);

    /// From now on a refusal would lose work, so it may grow into room that is kept from new work.
    void set_under_way() { under_way_ = true; }

private:
    friend class MemoryBudget;

    [[noreturn]] void refuse(std::size_t bytes, std::string_view what) const;

    std::shared_ptr<MemoryBudget> budget_;
    std::string tenant_;
    Tally tally_;
    bool under_way_ = false;
    std::size_t bytes_ = 0;
};

}  // namespace halfbyte
