#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

enum class WeightFormat { f32, f16, bf16, fp8, mxfp4, nvfp4, int8, int4 };

inline constexpr int kWeightFormats = static_cast<int>(WeightFormat::int4) + 1;

/// An INT4 code is its value plus this.
inline constexpr int kInt4Offset = 8;

std::string_view name_of(WeightFormat format);

/// Bytes that `count` values take, without their scales.
std::size_t value_bytes(WeightFormat format, std::size_t count);

/// NVFP4's scale for a whole matrix. One vendor multiplies by it and another divides, which rounds
/// differently.
struct TensorScale {
    float multiplier = 1;
    float divisor = 1;

    float times(float block_scale) const { return block_scale * multiplier / divisor; }
};

/// A matrix is [rows, columns] = [outputs, inputs].
struct MatrixShape {
    WeightFormat format = WeightFormat::f32;
    int rows = 0;
    int columns = 0;
    int scale_columns = 0;  // fp8 only: how many neighbours in a row share a scale
    TensorScale tensor_scale;

    int scales_per_row() const;
    std::size_t scale_bytes_per_row() const;

    /// In memory, with the row's scales.
    std::size_t row_bytes() const;
};

/// Some rows of a matrix in memory, row-major, at their stored width.
struct MatrixBand {
    MatrixShape shape;
    std::vector<std::uint8_t> values;  // fp8 is OCP E4M3; of two 4-bit codes the even one is low

    // `scales_per_row` for every row, in one of these.
    std::vector<float> scales;              // fp8
    std::vector<std::uint8_t> scale_codes;  // mxfp4: E8M0; nvfp4: E4M3; int8 and int4: BF16

    /// Makes room for this many rows of a matrix.
    void resize(const MatrixShape& matrix, int rows);

    void decode_row(int row, std::span<float> out) const;
};

/// A matrix that is read a band at a time, so that loading never holds two copies of it.
struct StoredMatrix {
    std::string name;
    MatrixShape shape;

    /// Fills `band` with `count` rows from `first`, reusing its memory. Thread-safe.
    std::function<void(int first, int count, MatrixBand& band)> read;

    MatrixBand read_all() const;
    StoredMatrix slice_rows(int first, int count) const;

    /// Cut at multiples of 32. An FP8 scale is repeated if the cut runs through its block. Whole
    /// rows are still read, since a row's piece is seldom as much as a page of the file.
    StoredMatrix slice_columns(int first, int count) const;

    /// With rows of zeros after its own, if it has fewer.
    StoredMatrix padded_to(int rows) const;

    static StoredMatrix in_memory(std::string name, MatrixBand whole);
};

}  // namespace halfbyte
