#include "device/gpu/emulator/mbarrier.h"

#include <unordered_map>
#include <vector>

namespace halfbyte::gpu::isa {
namespace {

/// What an open barrier's own memory holds, so that a stray write to it shows.
constexpr std::uint64_t kOpenBarrier = 0x0BA221E20BA221E2;

class BarrierState {
public:
    explicit BarrierState(int arrivals) : arrivals_(arrivals), missing_(arrivals) {}

    void arrive(int bytes) {
        if (missing_ == 0) {
            emulator::fault("a barrier gets more arrivals than its phase takes");
        }
        --missing_;
        awaited_bytes_ += bytes;
        if (!has_copies()) {
            end_phase_if_due();
        }
    }

    void add(const std::vector<emulator::Copy>& copies) {
        copies_.insert(copies_.end(), copies.begin(), copies.end());
    }

    void add(std::span<const std::byte> from, std::byte* to) {
        bulk_copies_.push_back({from, to});
        awaited_bytes_ -= std::ssize(from);
    }

    bool is_past(int parity) {
        if (parity_ == parity) {
            end_phase_if_due();
        }
        return parity_ != parity;
    }

    bool has_copies() const { return !copies_.empty() || !bulk_copies_.empty(); }

    /// Whether the last phase brought something that products see only after a fence.
    bool needs_fence() const { return needs_fence_; }

private:
    struct BulkCopy {
        std::span<const std::byte> from;
        std::byte* to;
    };

    void end_phase_if_due() {
        if (missing_ > 0 || awaited_bytes_ != 0) {
            return;
        }
        needs_fence_ = !copies_.empty();
        for (const emulator::Copy& copy : std::exchange(copies_, {})) {
            copy();
        }
        for (const BulkCopy& copy : std::exchange(bulk_copies_, {})) {
            std::ranges::copy(copy.from, copy.to);
        }
        missing_ = arrivals_;
        parity_ ^= 1;
    }

    int arrivals_;
    int missing_;
    int parity_ = 0;
    std::ptrdiff_t awaited_bytes_ = 0;
    bool needs_fence_ = false;
    std::vector<emulator::Copy> copies_;
    std::vector<BulkCopy> bulk_copies_;
};

thread_local std::unordered_map<const Mbarrier*, BarrierState> open_barriers;

BarrierState& state_of(const Mbarrier& barrier) {
    if (barrier.state != kOpenBarrier) {
        emulator::fault("a barrier is used that is not open");
    }
    return open_barriers.at(&barrier);
}

}  // namespace

void open_barrier(Mbarrier& barrier, int arrivals) {
    barrier.state = kOpenBarrier;
    open_barriers.insert_or_assign(&barrier, BarrierState(arrivals));
}

void close_barrier(Mbarrier& barrier) {
    if (state_of(barrier).has_copies()) {
        emulator::fault("a barrier is closed while copies to it are in flight");
    }
    barrier.state = 0;
    open_barriers.erase(&barrier);
}

void arrive_at(Mbarrier& barrier) {
    state_of(barrier).arrive(0);
}

void arrive_expecting(Mbarrier& barrier, int bytes) {
    state_of(barrier).arrive(bytes);
}

void arrive_after_copies(Mbarrier& barrier) {
    BarrierState& state = state_of(barrier);
    state.add(emulator::in_flight().copies.take_all());
    state.arrive(0);
}

void copy_bulk(void* to, const void* from, int bytes, Mbarrier& barrier) {
    constexpr int kUnit = sizeof(Words);
    if (bytes <= 0 || bytes % kUnit != 0 || reinterpret_cast<std::uintptr_t>(to) % kUnit != 0) {
        emulator::fault("a bulk copy is not made of aligned pieces of 16 bytes");
    }
    const std::span source(static_cast<const std::byte*>(from), bytes);
    for (int i = 0; i < bytes; i += kUnit) {
        note_access<Words>(&source[i], false);
    }
    std::memset(to, 0xFF, bytes);
    state_of(barrier).add(source, static_cast<std::byte*>(to));
}

void wait_for_phase(Mbarrier& barrier, int parity, const Site& site) {
    if (emulator::is_kept(site)) {
        BarrierState& state = state_of(barrier);
        emulator::wait_until(
            [&] { return barrier.state != kOpenBarrier || state.is_past(parity); });
        emulator::in_flight().products.lacks_proxy_fence |= state_of(barrier).needs_fence();
    }
}

bool is_elected() {
    constexpr int kAnyLane = 11;  // nothing promises the first
    sync_wave();
    return thread() % 32 == kAnyLane;
}

}  // namespace halfbyte::gpu::isa
