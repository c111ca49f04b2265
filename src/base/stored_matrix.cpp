#include "base/stored_matrix.h"

#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/numbers.h"

namespace halfbyte {
namespace {

std::uint16_t half_at(const std::uint8_t* bytes, std::size_t index) {
    std::uint16_t code = 0;
    std::memcpy(&code, bytes + 2 * index, sizeof code);
    return code;
}

template <class Value>
void copy_rows(const std::vector<Value>& from, int rows, int first, int count,
               std::vector<Value>& to) {
    const std::ptrdiff_t per_row = std::ssize(from) / rows;
    to.assign(from.begin() + first * per_row, from.begin() + (first + count) * per_row);
}

}  // namespace

std::string_view name_of(WeightFormat format) {
    constexpr std::array kNames = {"F32", "F16", "BF16", "FP8", "MXFP4"};
    return kNames.at(static_cast<std::size_t>(format));
}

std::size_t value_bytes(WeightFormat format, std::size_t count) {
    constexpr std::array<std::size_t, 5> kBits = {32, 16, 16, 8, 4};
    return count * kBits.at(static_cast<std::size_t>(format)) / 8;
}

int MatrixShape::scales_per_row() const {
    if (format == WeightFormat::fp8) {
        return divide_up(columns, scale_columns);
    }
    return format == WeightFormat::mxfp4 ? columns / kMxBlock : 0;
}

std::size_t MatrixShape::row_bytes() const {
    const std::size_t scale_bytes = format == WeightFormat::fp8 ? sizeof(float) : 1;
    return value_bytes(format, columns) + scales_per_row() * scale_bytes;
}

void MatrixBand::decode_row(int row, std::span<float> out) const {
    ensure(std::ssize(out) == shape.columns, "the output holds one row");
    const std::uint8_t* codes = values.data() + row * value_bytes(shape.format, shape.columns);
    const std::size_t first_scale = static_cast<std::size_t>(row) * shape.scales_per_row();

    switch (shape.format) {
        case WeightFormat::f32:
            std::memcpy(out.data(), codes, out.size_bytes());
            break;
        case WeightFormat::f16:
            for (std::size_t i = 0; i < out.size(); ++i) {
                out[i] = from_f16(half_at(codes, i));
            }
            break;
        case WeightFormat::bf16:
            for (std::size_t i = 0; i < out.size(); ++i) {
                out[i] = from_bf16(half_at(codes, i));
            }
            break;
        case WeightFormat::fp8:
            for (int i = 0; i < shape.columns; ++i) {
                out[i] = from_e4m3(codes[i]) * scales[first_scale + i / shape.scale_columns];
            }
            break;
        case WeightFormat::mxfp4:
            for (int i = 0; i < shape.columns; ++i) {
                const int code = (codes[i / 2] >> (4 * (i % 2))) & 0x0F;
                out[i] = kE2m1Values[code] * from_e8m0(exponents[first_scale + i / kMxBlock]);
            }
            break;
    }
}

MatrixBand StoredMatrix::read_all() const {
    MatrixBand band;
    read(0, shape.rows, band);
    return band;
}

StoredMatrix StoredMatrix::slice_rows(int first, int count) const {
    ensure(first >= 0 && first + count <= shape.rows, "a slice lies inside its matrix");
    StoredMatrix slice = *this;
    slice.shape.rows = count;
    slice.read = [whole = read, first](int offset, int rows, MatrixBand& band) {
        whole(first + offset, rows, band);
    };
    return slice;
}

StoredMatrix StoredMatrix::in_memory(std::string name, MatrixBand whole) {
    const auto kept = std::make_shared<const MatrixBand>(std::move(whole));
    const auto read = [kept](int first, int count, MatrixBand& band) {
        const int rows = kept->shape.rows;
        band.shape = kept->shape;
        band.shape.rows = count;
        copy_rows(kept->values, rows, first, count, band.values);
        copy_rows(kept->scales, rows, first, count, band.scales);
        copy_rows(kept->exponents, rows, first, count, band.exponents);
    };
    return {std::move(name), kept->shape, read};
}

}  // namespace halfbyte
