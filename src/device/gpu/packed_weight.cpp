#include "device/gpu/packed_weight.h"

#include <vector>

#include "device/gpu/layouts.h"
#include "device/host/cache_codec.h"

namespace halfbyte::gpu {
namespace {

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

void narrow_to_bf16(MatrixBand& band) {
    MatrixBand narrow;
    narrow.resize({WeightFormat::bf16, 0, band.shape.columns}, band.shape.rows);
    std::vector<float> values(band.shape.columns);
    auto* codes = reinterpret_cast<std::byte*>(narrow.values.data());
    for (int row = 0; row < band.shape.rows; ++row) {
        band.decode_row(row, values);
        encode_vector(CacheFormat::bf16, values, codes + row * narrow.shape.row_bytes());
    }
    band = std::move(narrow);
}

}  // namespace

PackedWeight::PackedWeight(const StoredMatrix& stored, Device& device)
    : Matrix(stored.shape), reader(unpacking_reader(format)) {
    if (columns % kMxBlock != 0 ||
        (format == WeightFormat::fp8 && !fp8_scales_cover(stored.shape, kMxBlock))) {
        fail("{}: the GPU kernels need rows and scale blocks in multiples of {} values",
             stored.name, kMxBlock);
    }
    weight = {
        .rows = rows,
        .columns = columns,
        .tensor_scale = format == WeightFormat::nvfp4 ? stored.shape.tensor_scale : TensorScale{}};

    const auto for_each_band = [&](const TakeBand& take) {
        constexpr int kBandRows = 16 * kTile;
        MatrixBand band;
        for (int first = 0; first < rows; first += kBandRows) {
            stored.read(first, std::min(kBandRows, rows - first), band);
            if (format == WeightFormat::f16 || format == WeightFormat::f32) {
                narrow_to_bf16(band);
            }
            take(first / kTile, band);
        }
    };
    const auto pack = device.info().chip == Chip::sm_90 ? pack_in_slabs : pack_in_steps;
    pack(stored.shape, for_each_band, *this, device);
}

}  // namespace halfbyte::gpu
