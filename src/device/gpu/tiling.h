#pragma once

// The ways to cut a product into blocks. On one chip, they all give the same bits.

#include <string>
#include <vector>

#include "device/gpu/device.h"

namespace halfbyte::gpu {

struct Tiling {
    /// The first two are AMD's. `spread` is `piped` with a block for each segment.
    enum Kind { split, staged, piped, spread };

    Kind kind = split;
    int rows = 0;
    int tiles = 0;
};

struct ProductSize {
    int rows = 0;     // that meet one matrix
    int outputs = 0;  // a fused gate's and its up matrix's
    int inputs = 0;
    int matrices = 1;
};

/// The default is the first.
std::vector<std::string> tiling_names(const DeviceInfo& device);

Tiling choose_tiling(int variant, const ProductSize& size, const DeviceInfo& device);

/// `groups` counts those in `args.groups`. A spread product takes its memory from `room`.
void launch_products(Device& device, Multiply args, const Tiling& tiling, const ProductSize& size,
                     int groups, Workspace room);

}  // namespace halfbyte::gpu
