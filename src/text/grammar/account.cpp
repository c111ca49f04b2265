#include "text/grammar/account.h"

#include <new>
#include <utility>

#include "base/format_bytes.h"

namespace halfbyte::grammar {
namespace {

// The budget has a lock, so it is asked for this much at a time.
constexpr std::size_t kStep = 32 << 10;

}  // namespace

Account::Account(Reservation reservation, std::size_t limit)
    : reservation_(std::move(reservation)), limit_(limit) {}

void Account::take(std::size_t bytes) {
    const std::size_t total = used() + bytes;
    if (total > limit_) {
        throw OutOfMemory(
            fmt::format("the grammar needs more memory than the limit of {} (--max-grammar-bytes)",
                        format_bytes(limit_)));
    }
    if (total > reservation_.bytes()) {
        reservation_.resize(total + kStep, "the grammar");
    }
    used_.store(total, std::memory_order_relaxed);
}

void Account::trim() {
    if (reservation_.bytes() > used() + 2 * kStep) {
        reservation_.try_resize(used() + kStep);
    }
}

Reservation Account::close(std::size_t kept) {
    reservation_.resize(kept, "the grammar");
    return std::move(reservation_);
}

void* Account::do_allocate(std::size_t bytes, std::size_t /*alignment*/) {
    take(bytes + kAroundBlock);
    return operator new(bytes);
}

void Account::do_deallocate(void* block, std::size_t bytes, std::size_t /*alignment*/) {
    operator delete(block);
    give(bytes + kAroundBlock);
}

}  // namespace halfbyte::grammar
