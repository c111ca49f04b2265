#include "device/gpu/tiling.h"

#include <algorithm>
#include <tuple>

#include "base/rounding.h"

namespace halfbyte::gpu {
namespace {

// Roughly, for one compute unit of any of the chips. They only rank the tiles.
constexpr double kBytesInCycle = 32;           // from L2
constexpr double kMultiplyAddsInCycle = 2048;  // in BF16
constexpr double kCyclesToLoad = 2500;         // from memory
constexpr double kCyclesToStart = 3000;        // and to end

int shared_bytes_of_unit(const DeviceInfo& device) {
    switch (device.chip) {
        case Chip::gfx950:
            return 160 << 10;
        case Chip::gfx942:
            return 64 << 10;
        default:
            return device.shared_bytes;
    }
}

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
    : chip_(device.chip),
      compute_units_(device.compute_units),
      shared_bytes_(shared_bytes_of_unit(device)) {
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
        const auto is_twin = [&](const Tile& other) { return has_shape_of(tiling.tile, other); };
        if (can_take(tiling.tile, reader, {.routes = routes}) &&
            std::ranges::none_of(tiles, is_twin)) {
            tiles.push_back(tiling.tile);
        }
    }
    return tiles;
}

Tiling Tilings::choose(Reader reader, const ProductSize& size,
                       const std::optional<Tile>& wanted) const {
    const auto cost = [&](const Tiling& tiling) {
        const Tile& tile = tiling.tile;
        const bool fits = can_take(tile, reader, size);
        const bool is_wanted = wanted && has_shape_of(tile, *wanted);
        const bool leaves_guest = size.has_guest && !tile.takes_guest;
        return std::tuple(!fits, !is_wanted, leaves_guest,
                          fits ? estimate_cycles(tiling, size) : 0);
    };
    const Tiling best = std::ranges::min(all_, {}, cost);
    if (!can_take(best.tile, reader, size)) {
        fail("no sound kernel takes a product of {} by {}", size.outputs, size.inputs);
    }
    return best;
}

/// A unit takes its blocks in rounds of as many as fit. It is limited by its loads, by its
/// arithmetic, or by having only so many bytes in flight as its shared memory holds.
double Tilings::estimate_cycles(const Tiling& tiling, const ProductSize& size) const {
    const Tile& tile = tiling.tile;
    const double weight_bytes = chunks_of(tile.reader) / 2.0;
    const double input_bytes = encoded_value_bytes(input_of(tile.reader), 2) / 2.0;
    const auto bytes_with = [&](int rows) {
        return size.inputs * (tile.outputs * weight_bytes + rows * input_bytes);
    };

    // NVIDIA's kernels load only the rows that are there. The ring has room for all.
    const double loaded =
        bytes_with(chip_ == Chip::sm_90 ? std::min(tile.rows, size.rows) : tile.rows);
    const double arithmetic = size.inputs * input_bytes / 2 * std::max(tile.rows, kTile) *
                              tile.outputs / kMultiplyAddsInCycle;

    const std::int64_t all_blocks = std::int64_t{size.matrices} *
                                    divide_up(size.outputs, tile.outputs) *
                                    divide_up(size.rows, tile.rows);
    const int block_bytes = traits_of(chip_, tiling.kernel).shared_bytes;
    const std::int64_t blocks = divide_up<std::int64_t>(all_blocks, compute_units_);
    const int resident = shared_bytes_ / block_bytes;
    const auto rounds = static_cast<double>(divide_up<std::int64_t>(blocks, resident));

    // While one block starts or ends, the others work.
    const double working =
        (resident > 1 ? 1 : rounds) * kCyclesToStart +
        static_cast<double>(blocks) * std::max(loaded / kBytesInCycle, arithmetic);
    const double waiting =
        rounds * (kCyclesToStart + kCyclesToLoad * bytes_with(tile.rows) / block_bytes);
    return std::max(working, waiting);
}

}  // namespace halfbyte::gpu
