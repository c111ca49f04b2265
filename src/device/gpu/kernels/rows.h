#pragma once

// The kernels that move rows: adding, gathering and converting them on the way.

#include "device/gpu/arguments/light.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The grid is (rows, columns).
HALFBYTE_DEVICE void sum_parts(const SumParts& args, Nothing& /*shared*/) {
    const int column = block().y * kThreads + thread();
    if (column < args.output.width) {
        const std::int64_t place = block().x * args.parts.first.row_bytes + sizeof(float) * column;
        auto sum = load<float>(args.parts.data[0] + place);
        for (int part = 1; part < args.parts.count; ++part) {
            sum += load<float>(args.parts.data[part] + place);
        }
        store(at(args.output, block().x) + column, sum);
    }
}

/// The grid is (rows, columns).
HALFBYTE_DEVICE void gather_rows(const op::GatherRows& args, Nothing& /*shared*/) {
    const int column = block().y * kThreads + thread();
    const int to = is_given(args.output_rows) ? *at(args.output_rows, block().x) : block().x;
    if (to != op::kNoRow && column < args.input.width) {
        at(args.output, to)[column] = at(args.input, *at(args.rows, block().x))[column];
    }
}

/// The grid is (rows, pieces of all heads).
HALFBYTE_DEVICE void encode(const Encode& args, Nothing& /*shared*/) {
    const int width = args.output.width;
    const int index = block().y * kThreads + thread();
    if (wave_is_below(index, width / kPiece)) {
        const int column = lesser(index * kPiece, width - kPiece);
        const Piece values =
            read_piece(args.input, block().x, column / args.head_width, column % args.head_width);
        write_piece(args.output, block().x, 0, column, values, index * kPiece < width);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
