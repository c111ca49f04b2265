#pragma once

// The RMS norm with the sum that comes before it. A block takes a row, and a thread a piece.

#include "device/gpu/arguments/light.h"
#include "device/gpu/kernels/uses.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct NormShared : WaveSlots {
    static constexpr int kBlockThreads = kMostThreads;
};

/// Adds `read(0)`, `read(1)` and so on, with their loads in flight together.
template <class Read>
HALFBYTE_DEVICE Piece add_bf16(int count, const Read& read) {
    constexpr int kAtOnce = kPiecesInFlight;
    Piece sum = {};
    for (int first = 0; first < count; first += kAtOnce) {
        std::array<Words, kAtOnce> parts = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            parts[i] = read(lesser(first + i, count - 1));
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
            add_to(sum, widen_bf16(first + i < count ? parts[i] : Words{}));
        }
    }
    return sum;
}

HALFBYTE_DEVICE void add_squares(float& squares, const Piece& values) {
#pragma unroll
    for (const float value : values) {
        squares += value * value;
    }
}

/// From each thread's sum of squares.
HALFBYTE_DEVICE float find_scale(const Normalize& args, float squares, WaveSlots& shared) {
    return inverse_root(reduce_block(squares, kAdd, shared) / args.width + args.epsilon);
}

/// The whole wave must call it.
HALFBYTE_DEVICE void write_normed(const Normalize& args, int row, int head, int column,
                                  Piece values, float scale) {
    const bool writes = column < args.width;
    const Piece weights = load_piece(args.weight + lesser(column, args.width - kPiece));
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        values[i] = values[i] * scale * weights[i];
    }
    write_piece(reread(args.output), row, head, column, values, writes);
    if (args.encoded.data != nullptr) {
        write_piece(reread(args.encoded), row, 0, column, rounded_for(args.output, values), writes);
    }
}

HALFBYTE_DEVICE Piece add_parts(const AddAndNormalize& args, int row, int head, int column) {
    const Parts& parts = args.addends;
    if (args.experts.results.data != nullptr) {
        return add_experts(args.experts, row, column);
    }
    const Rows& rows = parts.first;
    const std::int64_t place =
        row * rows.row_bytes + encoded_value_bytes(rows.encoding, head * rows.head_stride + column);
    if (rows.encoding == Encoding::bf16) {
        return add_bf16(parts.count,
                        [&](int part) { return load<Words>(parts.data[part] + place); });
    }
    Piece sum = {};
    for (int part = 0; part < parts.count; ++part) {
        add_to(sum, load_piece(reinterpret_cast<const float*>(parts.data[part] + place)));
    }
    return sum;
}

/// The grid is (rows, heads).
HALFBYTE_DEVICE void rms_norm(const AddAndNormalize& args, NormShared& shared) {
    const Normalize& norm = args.norm;
    const int row = block().x;
    const int head = block().y;
    const int stride = isa::threads() * kPiece;

    Piece values = {};
    float squares = 0;
    for (int column = thread() * kPiece; column < norm.width; column += stride) {
        values = rounded_for(args.addends.first, add_parts(args, row, head, column));
        if (norm.weight != nullptr) {
            add_to(values, read_piece(norm.input, row, head, column));
        }
        if (args.addends.count > 0) {
            write_wide_piece(norm.input, row, head, column, values);
        }
        add_squares(squares, values);
    }
    if (norm.weight == nullptr) {
        return;
    }

    const float scale = find_scale(norm, squares, shared);
    for (int piece = thread(); wave_is_below(piece, norm.width / kPiece); piece += isa::threads()) {
        if (norm.width > stride) {  // or else they are still in registers
            values = read_piece(norm.input, row, head, lesser(piece * kPiece, norm.width - kPiece));
        }
        write_normed(norm, row, head, piece * kPiece, values, scale);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
