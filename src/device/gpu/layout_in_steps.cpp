#include <cstring>
#include <vector>

#include "base/rounding.h"
#include "device/gpu/layouts.h"

namespace halfbyte::gpu {
namespace {

constexpr int kRunsInRow = kRuns / kTile;

/// What lies past the band's last row or column stays zero.
void pack_band(const MatrixBand& band, const PackedWeight& matrix, std::span<std::byte> values,
               std::span<std::byte> scales) {
    const Weight& weight = matrix.weight;
    const std::size_t steps = steps_of(weight, matrix.reader);
    const int row_runs = weight.columns * kRunsInRow / step_of(matrix.reader);
    const int chunks = run_chunks_of(matrix.reader);
    const int tiles_in_word = tiles_in_word_of(matrix.reader);
    const std::size_t scale_bytes = scale_bytes_of(matrix.reader);
    const std::uint8_t* from = band.values.data();

    for (int row = 0; row < band.shape.rows; ++row) {
        const int tile = row / kTile;
        for (int index = 0; index < row_runs; ++index) {
            const int step = index / kRunsInRow;
            const int run = index % kRunsInRow * kTile + row % kTile;
            for (int chunk = 0; chunk < chunks; ++chunk, from += sizeof(Words)) {
                const std::size_t place = ((tile * steps + step) * chunks + chunk) * kRuns + run;
                std::memcpy(&values[place * sizeof(Words)], from, sizeof(Words));
            }
            if (scale_bytes > 0 && run < weight.column_scales) {
                const std::size_t word =
                    (tile / tiles_in_word * steps + step) * weight.column_scales + run;
                std::memcpy(&scales[word * sizeof(Word) + tile % tiles_in_word * scale_bytes],
                            stored_scale(band, row, index, scale_bytes), scale_bytes);
            }
        }
    }
}

}  // namespace

void pack_in_steps(const StoredMatrix& stored, PackedWeight& matrix, Device& device) {
    Weight& weight = matrix.weight;
    const Reader reader = matrix.reader;
    if (reader != Reader::bf16) {
        weight.column_scales = matrix.has_wide_scales ? kTile : kRuns;
    }
    const std::size_t steps = steps_of(weight, reader);
    const auto value_room = [&](int tiles) { return tiles * steps * step_bytes_of(reader); };
    const auto scale_room = [&](int tiles) {
        return divide_up(tiles, tiles_in_word_of(reader)) * steps * weight.column_scales *
               sizeof(Word);
    };
    std::byte* values = device.allocate(value_room(divide_up(matrix.rows, kTile)));
    std::byte* scales = device.allocate(scale_room(divide_up(matrix.rows, kTile)));
    weight.values = values;
    weight.scales = scales;

    for_each_band(stored, [&](int first_tile, const MatrixBand& band) {
        const int tiles = divide_up(band.shape.rows, kTile);
        std::vector<std::byte> band_values(value_room(tiles));
        std::vector<std::byte> band_scales(scale_room(tiles));
        pack_band(band, matrix, band_values, band_scales);
        device.upload(band_values, values + value_room(first_tile));
        device.upload(band_scales, scales + scale_room(first_tile));
    });
}

}  // namespace halfbyte::gpu
