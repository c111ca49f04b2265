#include "device/gpu/tiling.h"

#include <algorithm>
#include <limits>

#include "base/rounding.h"

namespace halfbyte::gpu {
namespace {

// Roughly, for one compute unit of any of the chips. They only rank the tiles.
constexpr double kBytesInCycle = 48;           // from L2
constexpr double kMultiplyAddsInCycle = 2048;  // in BF16
constexpr double kCyclesToStart = 1500;

bool can_take(const Tile& tile, Reader reader, const ProductSize& size) {
    return tile.reader == reader && tile.routes == size.routes &&
           tile.outputs % size.least_outputs == 0;
}

bool has_shape_of(const Tile& tile, const Tile& other) {
    return tile.rows == other.rows && tile.outputs == other.outputs && tile.stages == other.stages;
}

}  // namespace

std::string name_of(const Tile& tile) {
    return fmt::format("{}x{}/{}", tile.rows, tile.outputs, tile.stages);
}

Tilings::Tilings(const DeviceInfo& device, const KernelSet& barred)
    : compute_units_(device.compute_units) {
    for (std::size_t index = 0; index < kKernels.size(); ++index) {
        const auto kernel = static_cast<Kernel>(index);
        if (const Tile& tile = traits_of(device.chip, kernel).tile;
            tile.reader != Reader::none && can_run(device, kernel) && !barred[index]) {
            all_.push_back({kernel, tile});
        }
    }
}

std::vector<Tile> Tilings::tiles_of(Reader reader, bool routes) const {
    std::vector<Tile> tiles;
    for (const Tiling& tiling : all_) {
        if (can_take(tiling.tile, reader, {.routes = routes})) {
            tiles.push_back(tiling.tile);
        }
    }
    return tiles;
}

Tiling Tilings::choose(Reader reader, const ProductSize& size,
                       const std::optional<Tile>& wanted) const {
    const auto cost = [&](const Tiling& tiling) {
        if (!can_take(tiling.tile, reader, size)) {
            return std::numeric_limits<double>::infinity();
        }
        return wanted && has_shape_of(tiling.tile, *wanted) ? 0
                                                            : estimate_cycles(tiling.tile, size);
    };
    const Tiling best = std::ranges::min(all_, {}, cost);
    if (!can_take(best.tile, reader, size)) {
        fail("no sound kernel takes a product of {} by {}", size.outputs, size.inputs);
    }
    return best;
}

/// A block takes as long as its loads or its arithmetic, and the units take the blocks in rounds.
double Tilings::estimate_cycles(const Tile& tile, const ProductSize& size) const {
    const double weight_bytes = chunks_of(tile.reader) / 2.0;
    const double input_bytes = encoded_value_bytes(input_of(tile.reader), 2) / 2.0;
    const double loads = (tile.outputs * weight_bytes + tile.rows * input_bytes) / kBytesInCycle;
    const double arithmetic = tile.rows * tile.outputs * input_bytes / 2 / kMultiplyAddsInCycle;

    const std::int64_t blocks = std::int64_t{size.matrices} *
                                divide_up(size.outputs, tile.outputs) *
                                divide_up(size.rows, tile.rows);
    return static_cast<double>(divide_up<std::int64_t>(blocks, compute_units_)) *
           (kCyclesToStart + size.inputs * std::max(loads, arithmetic));
}

}  // namespace halfbyte::gpu
