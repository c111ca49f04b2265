#include "device/cpu/packed_matrix.h"

#include <algorithm>
#include <cstring>

#include "base/numbers.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

// Small enough to stay in the cache between being read and being packed.
constexpr std::size_t kBandBytes = 256 << 10;

/// Pieces of one row that lie at even steps both as stored and as packed.
struct Run {
    void* stored;
    std::size_t stored_step;
    std::byte* packed;
    std::size_t packed_step;
    int count;
};

template <std::size_t Bytes>
using Piece = std::integral_constant<std::size_t, Bytes>;

constexpr auto kPack = [](auto piece, const Run run) {
    const auto* stored = static_cast<const std::byte*>(run.stored);
    for (int i = 0; i < run.count; ++i) {
        std::memcpy(run.packed + i * run.packed_step, stored + i * run.stored_step, piece);
    }
};

constexpr auto kUnpack = [](auto piece, const Run run) {
    auto* stored = static_cast<std::byte*>(run.stored);
    for (int i = 0; i < run.count; ++i) {
        std::memcpy(stored + i * run.stored_step, run.packed + i * run.packed_step, piece);
    }
};

}  // namespace

/// The layout of every format, stated once for packing and unpacking.
template <class Move>
void PackedMatrix::for_each_run(int row, MatrixBand& band, int band_row, const Move& move) const {
    const std::size_t width = panel_width_;
    const std::size_t lane = row % panel_width_;
    const std::size_t scales = shape_.scales_per_row();
    std::byte* panel = data_ + row / panel_width_ * panel_bytes_;
    std::uint8_t* values = band.values.data() + band_row * value_bytes(shape_.format, columns);

    const auto interleave = [&](auto piece, void* stored, std::byte* packed, int count) {
        move(piece, Run{stored, piece, packed + lane * piece, width * piece, count});
    };

    const auto interleave_blocks = [&](auto scale) {
        const int blocks = columns / kBlock;
        const std::size_t code_bytes = value_bytes(shape_.format, kBlock);
        const std::size_t scale_bytes = shape_.scale_bytes_per_row() / blocks;
        const std::size_t block_bytes = width * (code_bytes + scale_bytes);
        const std::size_t lanes = width / 2;

        std::byte* first_word = panel + lane / lanes * lanes * code_bytes + lane % lanes * 4;
        for (std::size_t at = 0; at < code_bytes; at += 4) {
            move(Piece<4>{},
                 Run{values + at, code_bytes, first_word + at * lanes, block_bytes, blocks});
        }
        std::uint8_t* scale_codes = &band.scale_codes[band_row * scale_bytes * blocks];
        std::byte* first_scale = panel + width * code_bytes + lane * scale;
        for (std::size_t at = 0; at < scale_bytes; at += scale) {
            move(scale,
                 Run{scale_codes + at, scale_bytes, first_scale + at * width, block_bytes, blocks});
        }
    };

    switch (shape_.format) {
        case WeightFormat::f32:
            interleave(Piece<4>{}, values, panel, columns);
            break;
        case WeightFormat::f16:
            interleave(Piece<2>{}, values, panel, columns);
            break;
        case WeightFormat::bf16:
            interleave(Piece<4>{}, values, panel, columns / 2);
            break;
        case WeightFormat::fp8:
            if (kernel_.pairs_columns) {
                interleave(Piece<2>{}, values, panel, columns / 2);
            } else {
                interleave(Piece<1>{}, values, panel, columns);
            }
            interleave(Piece<4>{}, &band.scales[band_row * scales], panel + width * columns,
                       shape_.scales_per_row());
            break;
        case WeightFormat::mxfp4:
        case WeightFormat::nvfp4:
            interleave_blocks(Piece<1>{});
            break;
        case WeightFormat::int8:
        case WeightFormat::int4:
            interleave_blocks(Piece<2>{});
            break;
    }
}

PackedMatrix::PackedMatrix(const StoredMatrix& stored, const Kernels& kernels, Arena& arena,
                           ThreadPool& pool)
    : Matrix(stored.shape),
      shape_(stored.shape),
      kernel_(kernels.product(shape_.format)),
      panel_width_(kernels.panel_width),
      panel_bytes_(panel_width_ * shape_.row_bytes()),
      data_(arena.allocate(divide_up(rows, panel_width_) * panel_bytes_)) {
    ensure(columns % kBlock == 0, "a matrix has whole blocks");
    ensure(shape_.scale_columns % kBlock == 0, "a scale covers whole blocks");

    const int band_rows = panel_width_ * static_cast<int>(divide_up(kBandBytes, panel_bytes_));
    pool.run(divide_up(rows, band_rows), [&](int task, int /*thread*/) {
        thread_local MatrixBand band;
        const int first = task * band_rows;
        stored.read(first, std::min(band_rows, rows - first), band);
        for (int row = 0; row < band.shape.rows; ++row) {
            for_each_run(first + row, band, row, kPack);
        }
    });
}

void PackedMatrix::decode_row(int row, std::span<float> out) const {
    thread_local MatrixBand band;
    band.resize(shape_, 1);
    for_each_run(row, band, 0, kUnpack);
    band.decode_row(0, out);
}

}  // namespace halfbyte
