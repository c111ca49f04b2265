#include "base/stored_matrix.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "base/numbers.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

std::uint16_t half_at(const std::uint8_t* bytes, std::size_t index) {
    std::uint16_t code = 0;
    std::memcpy(&code, bytes + 2 * index, sizeof code);
    return code;
}

int nibble_at(const std::uint8_t* bytes, int index) {
    return (bytes[index / 2] >> (4 * (index % 2))) & 0x0F;
}

float fp4_at(const std::uint8_t* bytes, int index) {
    return kE2m1Values[nibble_at(bytes, index)];
}

template <class Value>
void copy_rows(const std::vector<Value>& from, int rows, int first, int count,
               std::vector<Value>& to) {
    const std::ptrdiff_t per_row = std::ssize(from) / rows;
    to.assign(from.begin() + first * per_row, from.begin() + (first + count) * per_row);
}

/// For values and scale codes, whose bytes are in proportion to the columns.
void copy_columns(const MatrixBand& from, int first, std::vector<std::uint8_t> MatrixBand::* bytes,
                  MatrixBand& to) {
    const std::size_t from_row = (from.*bytes).size() / from.shape.rows;
    const std::size_t to_row = (to.*bytes).size() / to.shape.rows;
    const std::uint8_t* source = (from.*bytes).data() + from_row * first / from.shape.columns;
    for (int row = 0; row < to.shape.rows; ++row) {
        std::copy_n(source + row * from_row, to_row, (to.*bytes).data() + row * to_row);
    }
}

void copy_fp8_scales(const MatrixBand& from, int first, MatrixBand& to) {
    auto scale = to.scales.begin();
    for (int row = 0; row < to.shape.rows; ++row) {
        const float* source = &from.scales[row * from.shape.scales_per_row()];
        for (int column = 0; column < to.shape.columns; column += to.shape.scale_columns) {
            *scale++ = source[(first + column) / from.shape.scale_columns];
        }
    }
}

}  // namespace

std::string_view name_of(WeightFormat format) {
    constexpr std::array kNames = {"F32", "F16", "BF16", "FP8", "MXFP4", "NVFP4", "INT8", "INT4"};
    return kNames.at(static_cast<std::size_t>(format));
}

std::size_t value_bytes(WeightFormat format, std::size_t count) {
    constexpr std::array<std::size_t, kWeightFormats> kBits = {32, 16, 16, 8, 4, 4, 8, 4};
    return count * kBits.at(static_cast<std::size_t>(format)) / 8;
}

int MatrixShape::scales_per_row() const {
    switch (format) {
        case WeightFormat::fp8:
            return divide_up(columns, scale_columns);
        case WeightFormat::mxfp4:
        case WeightFormat::int8:
        case WeightFormat::int4:
            return columns / kMxBlock;
        case WeightFormat::nvfp4:
            return columns / kNvBlock;
        default:
            return 0;
    }
}

std::size_t MatrixShape::scale_bytes_per_row() const {
    constexpr std::array<std::size_t, kWeightFormats> kBytes = {0, 0, 0, 4, 1, 1, 2, 2};
    return scales_per_row() * kBytes.at(static_cast<std::size_t>(format));
}

std::size_t MatrixShape::row_bytes() const {
    return value_bytes(format, columns) + scale_bytes_per_row();
}

void MatrixBand::resize(const MatrixShape& matrix, int rows) {
    shape = matrix;
    shape.rows = rows;
    const std::size_t scale_bytes = rows * shape.scale_bytes_per_row();
    const bool has_floats = shape.format == WeightFormat::fp8;

    values.resize(rows * value_bytes(shape.format, shape.columns));
    scales.resize(has_floats ? scale_bytes / sizeof(float) : 0);
    scale_codes.resize(has_floats ? 0 : scale_bytes);
}

void MatrixBand::decode_row(int row, std::span<float> out) const {
    ensure(std::ssize(out) == shape.columns, "the output holds one row");
    const std::uint8_t* codes = values.data() + row * value_bytes(shape.format, shape.columns);
    const std::size_t first_scale = static_cast<std::size_t>(row) * shape.scales_per_row();

    switch (shape.format) {
        case WeightFormat::f32:
            std::copy_n(codes, out.size_bytes(), reinterpret_cast<std::uint8_t*>(out.data()));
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
                out[i] = fp4_at(codes, i) * from_e8m0(scale_codes[first_scale + i / kMxBlock]);
            }
            break;
        case WeightFormat::nvfp4:
            for (int i = 0; i < shape.columns; ++i) {
                const float scale = from_e4m3(scale_codes[first_scale + i / kNvBlock]);
                out[i] = fp4_at(codes, i) * shape.tensor_scale.times(scale);
            }
            break;
        case WeightFormat::int8:
        case WeightFormat::int4:
            for (int i = 0; i < shape.columns; ++i) {
                const float scale =
                    from_bf16(half_at(scale_codes.data(), first_scale + i / kMxBlock));
                const int value = shape.format == WeightFormat::int8
                                      ? static_cast<std::int8_t>(codes[i])
                                      : nibble_at(codes, i) - kInt4Offset;
                out[i] = static_cast<float>(value) * scale;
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

StoredMatrix StoredMatrix::slice_columns(int first, int count) const {
    ensure(first >= 0 && first + count <= shape.columns && (first | count) % kMxBlock == 0,
           "a slice is whole blocks of its matrix");
    MatrixShape cut = shape;
    cut.columns = count;
    if (shape.format == WeightFormat::fp8) {
        cut.scale_columns = std::gcd(shape.scale_columns, std::gcd(first, count));
    }

    const auto read_cut = [whole = read, cut, first](int offset, int rows, MatrixBand& band) {
        thread_local MatrixBand wide;
        whole(offset, rows, wide);
        band.resize(cut, rows);
        copy_columns(wide, first, &MatrixBand::values, band);
        copy_columns(wide, first, &MatrixBand::scale_codes, band);
        if (cut.format == WeightFormat::fp8) {
            copy_fp8_scales(wide, first, band);
        }
    };
    return {name, cut, read_cut};
}

StoredMatrix StoredMatrix::padded_to(int rows) const {
    StoredMatrix padded = *this;
    padded.shape.rows = std::max(rows, shape.rows);
    padded.read = [whole = *this](int first, int count, MatrixBand& band) {
        if (first < whole.shape.rows) {
            whole.read(first, std::min(count, whole.shape.rows - first), band);
        } else {
            band.resize(whole.shape, 0);
        }
        band.resize(whole.shape, count);
    };
    return padded;
}

StoredMatrix StoredMatrix::in_memory(std::string name, MatrixBand whole) {
    const auto kept = std::make_shared<const MatrixBand>(std::move(whole));
    const auto read = [kept](int first, int count, MatrixBand& band) {
        const int rows = kept->shape.rows;
        band.shape = kept->shape;
        band.shape.rows = count;
        copy_rows(kept->values, rows, first, count, band.values);
        copy_rows(kept->scales, rows, first, count, band.scales);
        copy_rows(kept->scale_codes, rows, first, count, band.scale_codes);
    };
    return {std::move(name), kept->shape, read};
}

}  // namespace halfbyte
