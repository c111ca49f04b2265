#include "device/gpu/packed_weight.h"

#include <vector>

#include "device/gpu/layouts.h"
#include "device/host/cache_codec.h"

namespace halfbyte::gpu {
namespace {

Reader unpacking_reader(WeightFormat format) {
    using enum Reader;
    constexpr std::array kReaders = {bf16, bf16, bf16, fp8, mxfp4, nvfp4, int8, int4};
    static_assert(kReaders.size() == kWeightFormats);
    return kReaders.at(static_cast<std::size_t>(format));
}

Method choose_method(Reader unpacking, bool has_wide_scales, ActivationFormat activations,
                     Chip chip) {
    if (unpacking == Reader::fp8 && has_wide_scales && chip == Chip::gfx950) {
        return {Reader::fp8_blocks, Encoding::bf16};
    }
    if (unpacking != Reader::mxfp4 || activations == ActivationFormat::bf16) {
        return {unpacking, Encoding::bf16};
    }
    if (activations == ActivationFormat::fp8) {
        return {Reader::mxfp4_by_fp8, Encoding::mxfp8};
    }
    return has_fp4_instruction(chip) ? Method{Reader::mxfp4_by_fp4, Encoding::mxfp4}
                                     : Method{unpacking, Encoding::mxfp4_in_bf16};
}

/// A head's matrix of so many columns is read as a linear layer's is, in tiles that suit long sums.
Method choose_for_head(Reader unpacking, bool has_wide_scales, int columns, Chip chip) {
    constexpr int kLongColumns = 1024;
    return choose_method(unpacking, has_wide_scales && columns >= kLongColumns,
                         ActivationFormat::bf16, chip);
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

void for_each_band(const StoredMatrix& stored, FunctionRef<void(int, const MatrixBand&)> take) {
    constexpr int kBandRows = 16 * kTile;
    const MatrixShape& shape = stored.shape;
    MatrixBand band;
    for (int first = 0; first < shape.rows; first += kBandRows) {
        stored.read(first, std::min(kBandRows, shape.rows - first), band);
        if (shape.format == WeightFormat::f16 || shape.format == WeightFormat::f32) {
            narrow_to_bf16(band);
        }
        take(first / kTile, band);
    }
}

PackedWeight::PackedWeight(const StoredMatrix& stored, Device& device)
    : Matrix(stored.shape),
      reader(unpacking_reader(format)),
      has_wide_scales(format == WeightFormat::fp8 &&
                      fp8_scales_cover(stored.shape, step_of(Reader::fp8))) {
    if (columns % kMxBlock != 0 ||
        (format == WeightFormat::fp8 && !fp8_scales_cover(stored.shape, kMxBlock))) {
        fail("{}: the GPU kernels need rows and scale blocks in multiples of {} values",
             stored.name, kMxBlock);
    }
    weight = {
        .rows = rows,
        .columns = columns,
        .tensor_scale = format == WeightFormat::nvfp4 ? stored.shape.tensor_scale : TensorScale{}};
    const auto pack = device.info().chip == Chip::sm_90 ? pack_in_slabs : pack_in_steps;
    pack(stored, *this, device);
}

Method method_of(const PackedWeight& matrix, ActivationFormat activations, Chip chip) {
    return choose_method(matrix.reader, matrix.has_wide_scales, activations, chip);
}

Method method_of_head(const PackedWeight& matrix, Chip chip) {
    return choose_for_head(matrix.reader, matrix.has_wide_scales, matrix.columns, chip);
}

Method usual_method(const OpShape& shape, ActivationFormat activations, Chip chip) {
    const bool is_of_heads = shape.op == OpShape::Op::linear && shape.matrices > 1;
    const Reader unpacking = unpacking_reader(shape.format);
    return is_of_heads ? choose_for_head(unpacking, true, shape.inputs, chip)
                       : choose_method(unpacking, true, activations, chip);
}

}  // namespace halfbyte::gpu
