#include "checkpoint/matrix_layout.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

/// Whether a byte has all the bits of `mask` set. Has no early exit, so that it vectorises.
bool any_byte_has(std::span<const std::uint8_t> bytes, std::uint8_t mask) {
    constexpr std::size_t kLanes = 64;
    std::array<std::uint8_t, kLanes> highest = {};
    std::size_t at = 0;
    for (; at + kLanes <= bytes.size(); at += kLanes) {
        for (std::size_t lane = 0; lane < kLanes; ++lane) {
            highest[lane] = std::max<std::uint8_t>(highest[lane], bytes[at + lane] & mask);
        }
    }
    const auto has_mask = [mask](std::uint8_t byte) { return (byte & mask) == mask; };
    return std::ranges::any_of(highest, has_mask) ||
           std::ranges::any_of(bytes.subspan(at), has_mask);
}

bool all_finite_bf16(std::span<const std::uint8_t> bytes) {
    constexpr int kExponent = 0x7F80;
    int highest = 0;
    for (std::size_t at = 0; at < bytes.size(); at += 2) {
        highest = std::max(highest, (bytes[at] | bytes[at + 1] << 8) & kExponent);
    }
    return highest != kExponent;
}

void read_rows(const StoredTensor& tensor, int first, int count, std::vector<std::uint8_t>& out) {
    const std::uint64_t row_bytes = tensor.bytes / tensor.shape[0];
    out.resize(count * row_bytes);
    tensor.read(first * row_bytes, out);
}

/// Gives every row of the band its own copy of its block's scales.
void read_fp8_scales(const MatrixLayout& layout, int first, MatrixBand& band) {
    const std::ptrdiff_t per_row = layout.shape.scales_per_row();
    const int first_block = first / layout.block_rows;
    const int blocks = divide_up(first + band.shape.rows, layout.block_rows) - first_block;
    const std::vector<float> stored =
        read_floats(*layout.scales, first_block * per_row, static_cast<int>(blocks * per_row));
    for (int row = first; row < first + band.shape.rows; ++row) {
        const auto block = stored.begin() + (row / layout.block_rows - first_block) * per_row;
        band.scales.insert(band.scales.end(), block, block + per_row);
    }
}

}  // namespace

std::vector<const StoredTensor*> MatrixLayout::tensors() const {
    std::vector<const StoredTensor*> all = {&values};
    for (const std::optional<StoredTensor>* part : {&scales, &tensor_scale, &stated_shape}) {
        if (part->has_value()) {
            all.push_back(&**part);
        }
    }
    return all;
}

std::uint64_t MatrixLayout::bytes() const {
    std::uint64_t total = 0;
    for (const StoredTensor* tensor : tensors()) {
        total += tensor->bytes;
    }
    return total;
}

void MatrixLayout::read(int first, int count, MatrixBand& band) const {
    ensure(first >= 0 && count >= 0 && first + count <= shape.rows,
           "a band lies inside its matrix");
    band.shape = shape;
    band.shape.rows = count;
    band.scales.clear();
    band.scale_codes.clear();

    read_rows(values, first, count, band.values);

    if (shape.format == WeightFormat::fp8) {
        if (any_byte_has(band.values, 0x7F)) {
            values.reject(
                "holds the FP8 code for NaN; it is damaged, or is FNUZ under the wrong type");
        }
        read_fp8_scales(*this, first, band);
    } else if (shape.format == WeightFormat::mxfp4) {
        read_rows(*scales, first, count, band.scale_codes);
        if (any_byte_has(band.scale_codes, 0xFF)) {
            scales->reject("holds the E8M0 code 255, which is NaN; it is damaged");
        }
    } else if (shape.format == WeightFormat::nvfp4) {
        read_rows(*scales, first, count, band.scale_codes);
        if (any_byte_has(band.scale_codes, 0x7F)) {
            scales->reject("holds the FP8 code for NaN; it is damaged");
        }
    } else if (shape.format == WeightFormat::int4) {
        read_rows(*scales, first, count, band.scale_codes);
        if (!all_finite_bf16(band.scale_codes)) {
            scales->reject("holds NaN or infinity; it is damaged");
        }
    }
}

std::optional<WeightFormat> plain_format(const StoredTensor& tensor) {
    for (const WeightFormat format : {WeightFormat::bf16, WeightFormat::f16, WeightFormat::f32}) {
        if (tensor.dtype == name_of(format)) {
            return format;
        }
    }
    return std::nullopt;
}

bool is_e8m0(const StoredTensor& tensor) {
    return tensor.dtype == "F8_E8M0" || tensor.dtype == "U8";
}

std::vector<float> read_floats(const StoredTensor& tensor, std::uint64_t first, int count) {
    std::vector<float> values(count);
    if (const std::optional<WeightFormat> format = plain_format(tensor)) {
        MatrixBand row = {.shape = {*format, 1, count}};
        row.values.resize(value_bytes(*format, count));
        tensor.read(value_bytes(*format, first), row.values);
        row.decode_row(0, values);
    } else {
        ensure(is_e8m0(tensor), "the type was checked");
        std::vector<std::uint8_t> codes(count);
        tensor.read(first, codes);
        std::ranges::transform(codes, values.begin(), from_e8m0);
    }
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        tensor.reject("holds NaN or infinity; it is damaged");
    }
    return values;
}

}  // namespace halfbyte
