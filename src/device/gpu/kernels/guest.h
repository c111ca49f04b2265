#pragma once

// Checkpoints keep some matrices in BF16 beside quantized ones, such as the shared expert. So that
// they need no launch of their own, some kernels take them as guests, in a second main loop.

#include "device/gpu/kernels/traits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The guest changes neither the host's grid nor how many of its blocks fit on a compute unit.
template <class Host, class Guest>
union SharedWithGuest {
    static constexpr int kBlockThreads = threads_of<Host>();
    static constexpr int kResidentBlocks = resident_blocks<Host>();
    static constexpr bool kStartsEarly = starts_early<Host>();
    static constexpr Tile kBlockTile = [] {
        Tile tile = tile_of<Host>();
        tile.takes_guest = true;
        return tile;
    }();
    static_assert(threads_of<Guest>() == kBlockThreads && sizeof(Guest) <= sizeof(Host));

    Host host;
    Guest guest;
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
