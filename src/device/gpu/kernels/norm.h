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
    constexpr int kAtOnce = 8;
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

/// `addend(column)` gives a piece of the row's sum, if it `adds` one.
template <class Addend>
HALFBYTE_DEVICE void normalize_row(const Normalize& args, int row, int head, bool adds,
                                   const Addend& addend, WaveSlots& shared) {
    const int stride = isa::threads() * kPiece;
    const int own = thread() * kPiece;
    if (args.weight == nullptr) {
        for (int column = own; column < args.width; column += stride) {
            write_piece(args.output, row, head, column, addend(column));
        }
        return;
    }

    Piece values = {};
    float squares = 0;
    for (int column = own; column < args.width; column += stride) {
        values = read_piece(args.input, row, head, column);
        if (adds) {
            add_to(values, addend(column));
            write_piece(args.input, row, head, column, values);
        }
#pragma unroll
        for (const float value : values) {
            squares += value * value;
        }
    }
    Piece weights = load_piece(args.weight + lesser(own, args.width - kPiece));
    const float scale =
        inverse_root(reduce_block(squares, kAdd, shared) / args.width + args.epsilon);

    for (int column = own; wave_is_below(column / kPiece, args.width / kPiece); column += stride) {
        const bool writes = column < args.width;
        if (args.width > stride && writes) {  // or else they are still in registers
            values = read_piece(args.input, row, head, column);
            weights = load_piece(args.weight + column);
        }
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            values[i] = values[i] * scale * weights[i];
        }
        write_piece(args.output, row, head, column, values, writes);
        if (args.encoded.data != nullptr) {
            write_piece(args.encoded, row, 0, column, rounded_for(args.output, values), writes);
        }
    }
}

HALFBYTE_DEVICE Piece add_parts(const AddAndNormalize& args, int row, int head, int column) {
    const Parts& parts = args.addends;
    if (args.experts.results.data != nullptr) {
        return add_experts(args.experts, row, column);
    }
    const std::int64_t place = at(parts.first, row, head, column) - parts.first.data;
    if (parts.first.encoding == Encoding::bf16) {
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
    const auto addend = [&](int column) {
        return rounded_for(args.addends.first, add_parts(args, block().x, block().y, column));
    };
    normalize_row(args.norm, block().x, block().y, args.addends.count > 0, addend, shared);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
