#include "device/cpu/tiling.h"

#include <fmt/core.h>

#include <array>

namespace halfbyte {
namespace {

// Up to here a product waits for memory, and beyond it for the multipliers.
constexpr int kFewRows = 4;

constexpr auto kForFewRows = std::to_array<Tiling>({
    {},
    {.prefetch_kib = 1},
    {.prefetch_kib = 2},
    {.prefetch_kib = 4},
    {.prefetch_kib = 16},
    {.run_kib = 1024},
    {.run_kib = 1024, .prefetch_kib = 2},
});

constexpr auto kForManyRows = std::to_array<Tiling>({
    {},
    {.prefetch_kib = 2},
    {.tile_rows = 6},
    {.tile_rows = 16},
    {.tile_rows = 64},
    {.run_kib = 64},
    {.run_kib = 512},
    {.tile_rows = 16, .run_kib = 512},
});

}  // namespace

std::string Tiling::name() const {
    return fmt::format("tile{}-run{}k-ahead{}k", tile_rows, run_kib, prefetch_kib);
}

std::span<const Tiling> tilings_for(int rows) {
    return rows <= kFewRows ? std::span<const Tiling>(kForFewRows) : kForManyRows;
}

}  // namespace halfbyte
