#pragma once

// The norms. Their grid is (rows, heads).

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A thread's pieces of a stretch of a row, which are loaded together. Past the end they are zeros.
struct Stretch {
    static constexpr int kPieces = 3;
    static constexpr int kWidth = kPieces * kThreads * kPiece;

    HALFBYTE_DEVICE int column(int piece) const {
        return first + (piece * kThreads + thread()) * kPiece;
    }

    HALFBYTE_DEVICE std::array<Piece, kPieces> load(const float* row) const {
        std::array<Piece, kPieces> pieces = {};
#pragma unroll
        for (int i = 0; i < kPieces; ++i) {
            if (column(i) < width) {
                pieces[i] = load_piece(row + column(i));
            }
        }
        return pieces;
    }

    int first;
    int width;
};

/// Returns the input's pieces, to which it adds the addends in place.
HALFBYTE_DEVICE auto add_addends(const Normalize& args, const Stretch& stretch) {
    const Parts& addends = args.addends;
    const std::int64_t first = block().x * addends.row_stride + block().y * addends.head_stride;
    float* input = at(args.input, block().x, block().y);

    auto values = stretch.load(input);
    decltype(values) sums = {};
    for (int part = 0; part < addends.count; ++part) {
        const auto addend = stretch.load(addends.data[part] + first);
#pragma unroll
        for (int i = 0; i < Stretch::kPieces; ++i) {
            add_to(sums[i], addend[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < Stretch::kPieces; ++i) {
        if (addends.count > 0 && stretch.column(i) < stretch.width) {
            add_to(values[i], sums[i]);
            store_piece(input + stretch.column(i), values[i]);
        }
    }
    return values;
}

/// With addends that lie in other devices, this is the fused all-reduce and norm.
HALFBYTE_DEVICE void rms_norm(const Normalize& args, WaveSlots& shared) {
    const int width = args.input.width;
    const int last = (width - 1) / Stretch::kWidth * Stretch::kWidth;
    auto weights = Stretch{last, width}.load(args.weight);

    float squares = 0;
    decltype(weights) values = {};
    for (int first = 0; first < width; first += Stretch::kWidth) {
        values = add_addends(args, {first, width});
#pragma unroll
        for (int i = 0; i < Stretch::kPieces * kPiece; ++i) {
            squares += values[i / kPiece][i % kPiece] * values[i / kPiece][i % kPiece];
        }
    }
    const float scale = inverse_root(reduce_block(squares, kAdd, shared) / width + args.epsilon);

    // The last stretch is still in registers, and mostly it is the only one.
    for (Stretch stretch = {last, width}; stretch.first >= 0; stretch.first -= Stretch::kWidth) {
        if (stretch.first != last) {
            values = stretch.load(at(args.input, block().x, block().y));
            weights = stretch.load(args.weight);
        }
#pragma unroll
        for (int piece = 0; piece < Stretch::kPieces; ++piece) {
            const int column = stretch.column(piece);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[piece][i] = values[piece][i] * scale * weights[piece][i];
            }
            if (column < width) {
                store_piece(at(args.output, block().x, block().y) + column, values[piece]);
            }
            if (args.encoded.data != nullptr && wave_is_below(column / kPiece, width / kPiece)) {
                encode_piece(args.encoding, values[piece], at(args.encoded, block().x), width,
                             column, column < width);
            }
        }
    }
}

HALFBYTE_DEVICE void layer_norm(const op::LayerNorm& args, WaveSlots& shared) {
    const int width = args.values.width;
    float* values = at(args.values, block().x);

    float sum = 0;
    for (int i = thread(); i < width; i += kThreads) {
        sum += values[i];
    }
    const float mean = reduce_block(sum, kAdd, shared) / width;
    float squares = 0;
    for (int i = thread(); i < width; i += kThreads) {
        squares += (values[i] - mean) * (values[i] - mean);
    }
    const float scale = inverse_root(reduce_block(squares, kAdd, shared) / width + args.epsilon);
    for (int i = thread(); i < width; i += kThreads) {
        values[i] = (values[i] - mean) * scale * at(args.weight, 0)[i] + at(args.bias, 0)[i];
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
