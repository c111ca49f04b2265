#include "base/memory_budget.h"

#include <algorithm>
#include <utility>

#include "base/format_bytes.h"

namespace halfbyte {
namespace {

/// So one tenant can have four fifths, and tenants who all want more end with equal parts.
constexpr std::size_t kHeldForEachFree = 4;

/// Holdings above this size leave one part in `kKeptParts` of the budget for those below it.
constexpr std::size_t kSmallBytes = 256 << 10;
constexpr std::size_t kKeptParts = 16;

constexpr int kReclaims = 3;

}  // namespace

MemoryBudget::MemoryBudget(std::size_t bytes, bool has_several_tenants)
    : bytes_(bytes), has_several_tenants_(has_several_tenants) {}

void MemoryBudget::on_shortage(Reclaim reclaim) {
    const std::lock_guard lock(reclaiming_);
    reclaim_ = std::move(reclaim);
}

std::size_t MemoryBudget::held() const {
    const std::lock_guard lock(mutex_);
    return held_;
}

std::size_t MemoryBudget::peak() const {
    const std::lock_guard lock(mutex_);
    return peak_;
}

std::size_t MemoryBudget::shortfall(std::size_t total, std::size_t of_tenant, std::size_t of_holder,
                                    bool under_way) const {
    const std::size_t bytes = bytes_;
    if (of_holder > bytes) {
        return of_holder - bytes;
    }
    const std::size_t kept = bytes / kKeptParts;

    // Many small holdings are no way into the kept part: there a tenant leaves what it holds.
    const std::size_t for_tenants =
        has_several_tenants_ ? std::max(of_tenant / kHeldForEachFree, std::min(of_tenant, kept))
                             : 0;
    const std::size_t for_small = of_holder > kSmallBytes ? kept : 0;
    const std::size_t for_answers = has_several_tenants_ ? 0 : kept / 2;

    const std::size_t to_leave =
        under_way ? for_tenants / 2 : std::max({for_tenants, for_small, for_answers});
    return std::max(total + to_leave, bytes) - bytes;
}

std::size_t MemoryBudget::try_change(const Reservation& holder, std::size_t to) {
    const std::size_t from = holder.bytes_;
    const std::lock_guard lock(mutex_);
    std::size_t& own = tenants_[holder.tenant_];
    const std::size_t lacking =
        to > from ? shortfall(held_ - from + to, own - from + to, to, holder.under_way_) : 0;
    if (lacking == 0) {
        own = own - from + to;
        held_ = held_ - from + to;
        peak_ = std::max(peak_, held_);
    }
    return lacking;
}

bool MemoryBudget::could_fit(const Reservation& holder, std::size_t bytes) const {
    const std::size_t all = bytes + (holder.tally_ ? *holder.tally_ - holder.bytes_ : 0);
    return shortfall(all, all, bytes, holder.under_way_) == 0;
}

bool MemoryBudget::change(const Reservation& holder, std::size_t to) {
    std::size_t lacking = try_change(holder, to);

    // Another thread may take what the cache gives back.
    for (int round = 0; lacking > 0 && round < kReclaims && could_fit(holder, to); ++round) {
        if (const std::shared_lock lock(reclaiming_); reclaim_) {
            reclaim_(lacking);
        }
        lacking = try_change(holder, to);
    }
    return lacking == 0;
}

Reservation::Reservation(std::shared_ptr<MemoryBudget> budget, std::string tenant, Tally tally)
    : budget_(std::move(budget)), tenant_(std::move(tenant)), tally_(std::move(tally)) {}

Reservation::Reservation(Reservation&& other) noexcept
    : budget_(std::move(other.budget_)),
      tenant_(std::move(other.tenant_)),
      tally_(std::move(other.tally_)),
      under_way_(other.under_way_),
      bytes_(std::exchange(other.bytes_, 0)) {}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
    Reservation taken(std::move(other));
    std::swap(budget_, taken.budget_);
    std::swap(tenant_, taken.tenant_);
    std::swap(tally_, taken.tally_);
    std::swap(under_way_, taken.under_way_);
    std::swap(bytes_, taken.bytes_);
    return *this;
}

Reservation::~Reservation() {
    try_resize(0);
}

bool Reservation::try_resize(std::size_t bytes) {
    if (budget_ && bytes != bytes_ && !budget_->change(*this, bytes)) {
        return false;
    }
    if (tally_) {
        *tally_ += bytes - bytes_;
    }
    bytes_ = bytes;
    return true;
}

void Reservation::resize(std::size_t bytes, std::string_view what) {
    if (!try_resize(bytes)) {
        refuse(bytes, what);
    }
}

void Reservation::check_could_fit(std::size_t bytes, std::string_view what) const {
    if (budget_ && !budget_->could_fit(*this, bytes)) {
        refuse(bytes, what);
    }
}

void Reservation::count_in(Tally tally) {
    tally_ = std::move(tally);
    *tally_ += bytes_;
}

void Reservation::refuse(std::size_t bytes, std::string_view what) const {
    const bool could_fit = budget_->could_fit(*this, bytes);
    throw OverBudget(
        fmt::format("{} needs {} of memory, which is more than {} of the {} for "
                    "requests (--max-buffered-bytes)",
                    what, format_bytes(bytes), could_fit ? "is free for now" : "one may have left",
                    format_bytes(budget_->bytes())),
        could_fit);
}

}  // namespace halfbyte
