#include "device/gpu/tiling.h"

#include <algorithm>

#include "base/rounding.h"

namespace halfbyte::gpu {
namespace {

constexpr std::array kPipedRows = {16, 32, 64, 128, 192};

/// Each vendor's products are listed by reader, and then by tiling.
constexpr Kernel kernel_for(Reader reader, const Tiling& tiling) {
    const auto after = [](Kernel first, std::ptrdiff_t count) {
        return static_cast<Kernel>(static_cast<int>(first) + count);
    };
    const int readers = static_cast<int>(reader);
    if (tiling.kind <= Tiling::staged) {
        return after(Kernel::split_bf16, 2 * readers + tiling.kind);
    }
    return after(Kernel::piped_bf16_16,
                 readers * std::ssize(kPipedRows) +
                     (std::ranges::find(kPipedRows, tiling.rows) - kPipedRows.begin()));
}

static_assert(kernel_for(Reader::mxfp4_by_fp4, {Tiling::staged}) == Kernel::staged_mxfp4_by_fp4);
static_assert(kernel_for(Reader::mxfp4, {Tiling::spread, 192}) == Kernel::piped_mxfp4_192);

/// Some of NVIDIA's chips lack the shared memory for the larger ones.
bool fits(int rows, const DeviceInfo& device) {
    return can_run(device, kernel_for(Reader::bf16, {Tiling::piped, rows}));
}

std::vector<Tiling> tilings_of(const DeviceInfo& device) {
    if (device.chip != Chip::sm_90) {
        return {{Tiling::split, kTile, 1},
                {Tiling::split, kTile, kMostSplitTiles},
                {Tiling::staged, kTile, kStagedTiles},
                {Tiling::staged, 2 * kTile, kStagedTiles},
                {Tiling::staged, kMostStagedRows, kStagedTiles}};
    }
    std::vector<Tiling> tilings;
    for (const Tiling::Kind kind : {Tiling::piped, Tiling::spread}) {
        for (const int rows : kPipedRows) {
            if (fits(rows, device)) {
                tilings.push_back({kind, rows, kPipedTiles});
            }
        }
    }
    return tilings;
}

Tiling default_for_amd(const ProductSize& size, Chip chip) {
    if (size.rows > kTile) {
        return {Tiling::staged, kMostStagedRows, kStagedTiles};
    }
    const bool keeps_waves_busy = divide_up(size.inputs, Weight::kStep) >= waves_in_block(chip);
    return keeps_waves_busy ? Tiling{Tiling::split, kTile, 1}
                            : Tiling{Tiling::staged, kTile, kStagedTiles};
}

Tiling default_for_nvidia(const ProductSize& size, const DeviceInfo& device) {
    const auto blocks = [&](int rows) {
        return std::int64_t{size.matrices} * divide_up(size.outputs, kPipedTiles * kTile) *
               divide_up(size.rows, rows);
    };
    int rows = size.rows <= 16 ? 16 : size.rows <= 32 ? 32 : 64;
    for (const int more : {128, 192}) {
        if (size.rows >= more && size.inputs > 512 && blocks(more) >= device.compute_units &&
            fits(more, device)) {
            rows = more;
        }
    }
    return {2 * blocks(rows) <= device.compute_units ? Tiling::spread : Tiling::piped, rows,
            kPipedTiles};
}

}  // namespace

std::vector<std::string> tiling_names(const DeviceInfo& device) {
    constexpr std::array kKinds = {"split", "staged", "piped", "spread"};
    std::vector<std::string> names = {"default"};
    for (const Tiling& tiling : tilings_of(device)) {
        names.push_back(
            fmt::format("{}-{}x{}", kKinds.at(tiling.kind), tiling.rows, tiling.tiles * kTile));
    }
    return names;
}

Tiling choose_tiling(int variant, const ProductSize& size, const DeviceInfo& device) {
    if (variant > 0) {
        return tilings_of(device).at(variant - 1);
    }
    return device.chip == Chip::sm_90 ? default_for_nvidia(size, device)
                                      : default_for_amd(size, device.chip);
}

void launch_products(Device& device, Multiply args, const Tiling& tiling, const ProductSize& size,
                     int groups, Workspace room) {
    args.block_rows = tiling.rows;
    args.block_tiles = tiling.tiles;
    const int across = divide_up(size.outputs, tiling.tiles * kTile);
    const Grid jobs = args.groups != nullptr
                          ? Grid{across, groups * args.blocks_of_group}
                          : Grid{across, divide_up(args.rows, tiling.rows), size.matrices};
    const auto launch = [&](Kernel kernel, int sharers) {
        args.sharers = sharers;
        device.launch(kernel, {jobs.x * sharers, jobs.y, jobs.z}, args);
    };

    // A smaller matrix of the same launch may have more segments than the largest.
    const int segments = std::min(kMostSegments, divide_up(size.inputs, 4 * Weight::kSlab));
    const std::size_t floats = std::size_t{1} * jobs.x * jobs.y * jobs.z * tiling.rows *
                               kMostSegments * tiling.tiles * kTile;
    if (tiling.kind != Tiling::spread || segments == 1 ||
        !room.has_room_for(sizeof(float) * floats)) {
        launch(kernel_for(args.reader, tiling), 1);
        return;
    }
    args.segments = room.take<float>(floats);
    launch(kernel_for(args.reader, tiling), segments);
    launch(Kernel::add_segments, divide_up(std::min(tiling.rows, args.rows), kTile));
}

}  // namespace halfbyte::gpu
