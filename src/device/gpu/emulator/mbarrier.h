#pragma once

// Models of NVIDIA's barriers in shared memory, and of the copies that report to them.
//
// A phase ends once all its arrivals are in and all the bytes that it expects have landed. Here
// those land only when a lane waits for the phase, and until then their place holds garbage.

#include "device/gpu/emulator/common_instructions.h"

namespace halfbyte::gpu::isa {

struct Mbarrier {
    std::uint64_t state;
};

/// Each phase takes so many arrivals. The first has parity 0.
void open_barrier(Mbarrier& barrier, int arrivals);

/// Before its memory holds anything else.
void close_barrier(Mbarrier& barrier);

void arrive_at(Mbarrier& barrier);

/// The phase then also needs so many bytes of bulk copies.
void arrive_expecting(Mbarrier& barrier, int bytes);

/// Arrives once all that the lane has started with `copy_async` has landed.
void arrive_after_copies(Mbarrier& barrier);

/// To shared memory. The addresses and the size are multiples of 16.
void copy_bulk(void* to, const void* from, int bytes, Mbarrier& barrier);

/// Returns once the barrier's phase has the other parity.
void wait_for_phase(Mbarrier& barrier, int parity, const Site& site = Site::current());

/// True in one lane. The whole wave must call it.
bool is_elected();

}  // namespace halfbyte::gpu::isa
