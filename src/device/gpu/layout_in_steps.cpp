#include <cstring>
#include <vector>

#include "base/rounding.h"
#include "device/gpu/layouts.h"

namespace halfbyte::gpu {
namespace {

constexpr int kBlocksInStep = kStep / kMxBlock;

/// What lies past the band's last row or column stays zero.
void pack_band(const MatrixBand& band, const PackedWeight& matrix, std::span<std::byte> values,
               std::span<std::byte> scales) {
    const Weight& weight = matrix.weight;
    const int chunks = chunks_of(matrix.reader);
    const std::size_t scale_bytes = scale_bytes_of(matrix.reader);
    const std::uint8_t* from = band.values.data();

    for (int row = 0; row < band.shape.rows; ++row) {
        for (int block = 0; block < weight.columns / kMxBlock; ++block) {
            const std::size_t step = row / kTile * steps_of(weight) + block / kBlocksInStep;
            const int run = block % kBlocksInStep * kTile + row % kTile;
            for (int chunk = 0; chunk < chunks; ++chunk, from += sizeof(Words)) {
                const std::size_t place = (step * chunks + chunk) * kRuns + run;
                std::memcpy(&values[place * sizeof(Words)], from, sizeof(Words));
            }
            if (scale_bytes > 0 && run < weight.column_scales) {
                std::memcpy(&scales[(step * weight.column_scales + run) * scale_bytes],
                            stored_scale(band, row, block, scale_bytes), scale_bytes);
            }
        }
    }
}

}  // namespace

void pack_in_steps(const StoredMatrix& stored, PackedWeight& matrix, Device& device) {
    Weight& weight = matrix.weight;
    const bool has_one_scale =
        matrix.format == WeightFormat::fp8 && fp8_scales_cover(stored.shape, kStep);
    weight.column_scales = has_one_scale ? kTile : kRuns;
    const std::size_t tile_bytes =
        sizeof(Words) * chunks_of(matrix.reader) * kRuns * steps_of(weight);
    const std::size_t tile_scale_bytes =
        std::size_t{1} * scale_bytes_of(matrix.reader) * weight.column_scales * steps_of(weight);
    std::byte* values = device.allocate(tile_bytes * divide_up(matrix.rows, kTile));
    std::byte* scales = device.allocate(tile_scale_bytes * divide_up(matrix.rows, kTile));
    weight.values = values;
    weight.scales = scales;

    for_each_band(stored, [&](int first_tile, const MatrixBand& band) {
        const int tiles = divide_up(band.shape.rows, kTile);
        std::vector<std::byte> band_values(tiles * tile_bytes);
        std::vector<std::byte> band_scales(tiles * tile_scale_bytes);
        pack_band(band, matrix, band_values, band_scales);
        device.upload(band_values, values + first_tile * tile_bytes);
        device.upload(band_scales, scales + first_tile * tile_scale_bytes);
    });
}

}  // namespace halfbyte::gpu
