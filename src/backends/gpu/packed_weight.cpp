#include "backends/gpu/packed_weight.h"

#include <cstring>
#include <vector>

namespace halfbyte::gpu {
namespace {

constexpr int kBandRows = 16 * kTile;
constexpr int kBlocksInStep = Weight::kStep / kMxBlock;

Reader unpacking_reader(WeightFormat format) {
    switch (format) {
        case WeightFormat::fp8:
            return Reader::fp8;
        case WeightFormat::int8:
            return Reader::int8;
        case WeightFormat::nvfp4:
            return Reader::nvfp4;
        case WeightFormat::mxfp4:
            return Reader::mxfp4;
        default:
            return Reader::bf16;
    }
}

bool fp8_scales_cover(const MatrixShape& shape, int columns) {
    return shape.scale_columns >= shape.columns || shape.scale_columns % columns == 0;
}

void narrow_to_bf16(MatrixBand& band) {
    MatrixBand narrow;
    narrow.resize({WeightFormat::bf16, 0, band.shape.columns}, band.shape.rows);
    std::vector<float> values(band.shape.columns);
    std::uint8_t* to = narrow.values.data();
    for (int row = 0; row < band.shape.rows; ++row) {
        band.decode_row(row, values);
        for (const float value : values) {
            const std::uint16_t code = to_bf16(value);
            std::memcpy(to, &code, sizeof code);
            to += sizeof code;
        }
    }
    band = std::move(narrow);
}

const void* stored_scale(const MatrixBand& band, int row, int block, std::size_t bytes) {
    const MatrixShape& shape = band.shape;
    if (shape.format == WeightFormat::fp8) {
        return &band.scales[row * shape.scales_per_row() + block * kMxBlock / shape.scale_columns];
    }
    return &band.scale_codes[row * shape.scale_bytes_per_row() + block * bytes];
}

/// What lies past the band's last row or column stays zero.
void pack_band(const MatrixBand& band, const PackedWeight& matrix, std::span<std::byte> values,
               std::span<std::byte> scales) {
    const Weight& weight = matrix.weight;
    const int chunks = chunks_of(matrix.reader);
    const std::size_t scale_bytes = scale_bytes_of(matrix.reader);
    const std::uint8_t* from = band.values.data();

    for (int row = 0; row < band.shape.rows; ++row) {
        for (int block = 0; block < weight.columns / kMxBlock; ++block) {
            const std::size_t step = row / kTile * weight.steps() + block / kBlocksInStep;
            const int run = block % kBlocksInStep * kTile + row % kTile;
            for (int chunk = 0; chunk < chunks; ++chunk, from += sizeof(Words)) {
                const std::size_t place = (step * chunks + chunk) * Weight::kRuns + run;
                std::memcpy(&values[place * sizeof(Words)], from, sizeof(Words));
            }
            if (scale_bytes > 0 && run < weight.scaled_runs) {
                std::memcpy(&scales[(step * weight.scaled_runs + run) * scale_bytes],
                            stored_scale(band, row, block, scale_bytes), scale_bytes);
            }
        }
    }
}

}  // namespace

PackedWeight::PackedWeight(const StoredMatrix& stored, Device& device)
    : Matrix(stored.shape), reader(unpacking_reader(format)) {
    const bool is_fp8 = format == WeightFormat::fp8;
    if (columns % kMxBlock != 0 || (is_fp8 && !fp8_scales_cover(stored.shape, kMxBlock))) {
        fail("{}: the GPU kernels need rows and scale blocks in multiples of {} values",
             stored.name, kMxBlock);
    }
    weight = {
        .rows = rows,
        .columns = columns,
        .scaled_runs =
            is_fp8 && fp8_scales_cover(stored.shape, Weight::kStep) ? kTile : Weight::kRuns,
        .tensor_scale = format == WeightFormat::nvfp4 ? stored.shape.tensor_scale : TensorScale{}};

    const std::size_t tile_bytes =
        sizeof(Words) * chunks_of(reader) * Weight::kRuns * weight.steps();
    const std::size_t tile_scale_bytes =
        std::size_t{1} * scale_bytes_of(reader) * weight.scaled_runs * weight.steps();
    std::byte* values = device.allocate(tile_bytes * divide_up(rows, kTile));
    std::byte* scales = device.allocate(tile_scale_bytes * divide_up(rows, kTile));
    weight.values = values;
    weight.scales = scales;

    MatrixBand band;
    for (int first = 0; first < rows; first += kBandRows) {
        stored.read(first, std::min(kBandRows, rows - first), band);
        if (format == WeightFormat::f16 || format == WeightFormat::f32) {
            narrow_to_bf16(band);
        }
        const int tiles = divide_up(band.shape.rows, kTile);
        std::vector<std::byte> band_values(tiles * tile_bytes);
        std::vector<std::byte> band_scales(tiles * tile_scale_bytes);
        pack_band(band, *this, band_values, band_scales);
        device.upload(band_values, values + first / kTile * tile_bytes);
        device.upload(band_scales, scales + first / kTile * tile_scale_bytes);
    }
}

}  // namespace halfbyte::gpu
