#pragma once

#include <span>
#include <string>

namespace halfbyte {

/// How a product is cut up. No choice here changes a bit of its result.
struct Tiling {
    int tile_rows = 32;  // the most that pass by a weight together; a kernel may take fewer

    /// A run's weights stay in the second-level cache while every tile of rows passes by them.
    int run_kib = 192;

    /// Weights are read once, faster than the hardware's own prefetcher follows. On a Zen 5 server
    /// 8 KiB gave a third more than 2 KiB.
    int prefetch_kib = 8;

    std::string name() const;
};

/// Those worth trying for this many rows, the default first.
std::span<const Tiling> tilings_for(int rows);

}  // namespace halfbyte
