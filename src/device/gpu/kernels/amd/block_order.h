#pragma once

// Which part of a product each block takes. A chip deals its blocks out to eight dies (XCDs) in
// turn, and each die has its own L2. So the blocks of one die should share rows and weights.

#include "device/gpu/arguments/products.h"
#include "device/gpu/kernels/block.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Renumbers the blocks, so that each die gets runs of `length` neighbours. Idle blocks come last
/// in a grid, so one long run for each die would leave the last dies with nothing to do.
HALFBYTE_DEVICE Word in_runs_of_dies(Word index, Word count, Word length) {
    constexpr Word kDies = 8;
    const Word within = index % (kDies * length);
    const Word first = index - within;
    length = lesser(length, (count - first) / kDies);
    return within < kDies * length ? first + within % kDies * length + within / kDies : index;
}

HALFBYTE_DEVICE Grid place_of_block(const Multiply& args, Tile tile) {
    const bool has_groups = args.groups != nullptr;
    const Word width = isa::blocks_in_x();
    const Word height =
        has_groups ? args.group_count * args.blocks_of_group : divide_up(args.rows, tile.rows);
    if (height == 1) {
        return block();
    }

    // Blocks of few rows share little, and gain more from all dies' paths to memory.
    const Word index =
        in_runs_of_dies(block().y * width + block().x, width * height, tile.rows > kTile ? 32 : 4);

    // Down a band of rows first, which makes a run nearly square. Experts share no weights.
    const Word band = has_groups ? 1 : 4;
    const Word first_row = index / (band * width) * band;
    const Word within = index - first_row * width;
    const Word rows = lesser(band, height - first_row);
    return {static_cast<int>(within / rows), static_cast<int>(first_row + within % rows),
            block().z};
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
