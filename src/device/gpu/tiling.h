#pragma once

// The ways to cut a product into blocks. On one chip, those of a reader all give the same bits.

#include <optional>
#include <string>
#include <vector>

#include "device/gpu/device.h"

namespace halfbyte::gpu {

struct Tiling {
    Kernel kernel{};
    Tile tile;
};

struct ProductSize {
    int rows = 0;     // that meet one matrix
    int outputs = 0;  // a fused gate's and its up matrix's
    int inputs = 0;
    int matrices = 1;
    int least_outputs = kTile;  // of a block: whole MX blocks of results, and their gates
    bool routes = false;
    bool has_guest = false;  // some of the outputs are of matrices in BF16
};

/// Such as "64x128/4": rows, outputs and stages.
std::string name_of(const Tile& tile);

/// The product kernels that a device can run.
class Tilings {
public:
    explicit Tilings(const DeviceInfo& device, const KernelSet& barred = {});

    std::vector<Tile> tiles_of(Reader reader, bool routes = false) const;

    /// The one with the rows, outputs and stages of `wanted` if that can take the product, and else
    /// the one that should be fastest. With a guest, those that take it come before the others.
    Tiling choose(Reader reader, const ProductSize& size, const std::optional<Tile>& wanted) const;

private:
    double estimate_cycles(const Tiling& tiling, const ProductSize& size) const;

    Chip chip_;
    int compute_units_;
    int shared_bytes_;  // of each
    std::vector<Tiling> all_;
};

}  // namespace halfbyte::gpu
