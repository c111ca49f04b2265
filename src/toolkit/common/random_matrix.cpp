#include "toolkit/common/random_matrix.h"

#include <algorithm>
#include <cstring>

#include "base/counter_rng.h"

namespace halfbyte {
namespace {

// A prime, so that a kernel that takes the wrong tile does not find the same values there.
constexpr int kDistinctRows = 127;
constexpr int kFp8ScaleColumns = 128;

/// Random codes, of which only the bits in `free` vary, so that all are ordinary small numbers.
template <class Code, class Value>
void draw(std::vector<Value>& to, Code fixed, Code free) {
    const CounterRng random(to.size());
    const std::span bytes = std::as_writable_bytes(std::span(to));
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Code)) {
        const auto code = static_cast<Code>(fixed | (random.bits(at) & free));
        std::memcpy(&bytes[at], &code, sizeof code);
    }
}

MatrixBand random_rows(const MatrixShape& shape) {
    MatrixBand band;
    band.resize(shape, kDistinctRows);
    switch (shape.format) {
        case WeightFormat::f32:
            draw<std::uint32_t>(band.values, 0x3C00'0000, 0x80FF'FFFF);
            break;
        case WeightFormat::f16:
            draw<std::uint16_t>(band.values, 0x2000, 0x87FF);
            break;
        case WeightFormat::bf16:
            draw<std::uint16_t>(band.values, 0x3C00, 0x80FF);
            break;
        case WeightFormat::fp8:
            draw<std::uint8_t>(band.values, 0, 0xBF);
            draw<std::uint32_t>(band.scales, 0x3C00'0000, 0x00FF'FFFF);
            break;
        case WeightFormat::mxfp4:
            draw<std::uint8_t>(band.values, 0, 0xFF);
            draw<std::uint8_t>(band.scale_codes, 118, 1);
            break;
        case WeightFormat::nvfp4:
            draw<std::uint8_t>(band.values, 0, 0xFF);
            draw<std::uint8_t>(band.scale_codes, 0x08, 0x07);
            break;
        case WeightFormat::int8:
            draw<std::uint8_t>(band.values, 1, 0xFF);  // never -128
            draw<std::uint16_t>(band.scale_codes, 0x3900, 0x00FF);
            break;
        case WeightFormat::int4:
            draw<std::uint8_t>(band.values, 0, 0xFF);
            draw<std::uint16_t>(band.scale_codes, 0x3B00, 0x00FF);
            break;
    }
    return band;
}

template <class Value>
void copy_round(const std::vector<Value>& from, int first, int count, std::vector<Value>& to) {
    const std::size_t per_row = from.size() / kDistinctRows;
    for (int row = 0; row < count; ++row) {
        std::copy_n(from.begin() + (first + row) % kDistinctRows * per_row, per_row,
                    to.begin() + row * per_row);
    }
}

}  // namespace

RandomMatrices::RandomMatrices(const MatrixShape& shape)
    : shape_{shape.format, shape.rows, shape.columns,
             shape.format == WeightFormat::fp8 ? kFp8ScaleColumns : 0},
      rows_(std::make_shared<const MatrixBand>(random_rows(shape_))) {}

StoredMatrix RandomMatrices::next() {
    const auto read = [rows = rows_, shift = made_++](int first, int count, MatrixBand& band) {
        band.resize(rows->shape, count);
        copy_round(rows->values, first + shift, count, band.values);
        copy_round(rows->scales, first + shift, count, band.scales);
        copy_round(rows->scale_codes, first + shift, count, band.scale_codes);
    };
    return {"random", shape_, read};
}

}  // namespace halfbyte
