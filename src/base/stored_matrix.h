#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

enum class WeightFormat { f32, f16, bf16, fp8, mxfp4 };

std::string_view name_of(WeightFormat format);

/// Bytes that `count` values take, without their scales.
std::size_t value_bytes(WeightFormat format, std::size_t count);

/// A matrix is [rows, columns] = [outputs, inputs].
struct MatrixShape {
    WeightFormat format = WeightFormat::f32;
    int rows = 0;
    int columns = 0;
    int scale_columns = 0;  // fp8 only: how many neighbours in a row share a scale

    int scales_per_row() const;

    /// In memory, with the row's scales.
    std::size_t row_bytes() const;
};

/// Some rows of a matrix in memory, row-major, at their stored width.
struct MatrixBand {
    MatrixShape shape;
    std::vector<std::uint8_t> values;     // fp8 is OCP E4M3; mxfp4 has the even code low
    std::vector<float> scales;            // fp8: `scales_per_row` for every row
    std::vector<std::uint8_t> exponents;  // mxfp4: `scales_per_row` E8M0 codes for every row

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

    static StoredMatrix in_memory(std::string name, MatrixBand whole);
};

}  // namespace halfbyte
