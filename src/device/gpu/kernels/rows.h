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

template <class Unit>
HALFBYTE_DEVICE void copy_units(const std::byte* from, std::byte* to, int bytes) {
    constexpr int kUnit = sizeof(Unit);
    constexpr int kStep = kThreads * kUnit;
#pragma unroll 1
    for (int first = thread() * kUnit; first < bytes; first += kCopiedAtOnce * kStep) {
        std::array<Unit, kCopiedAtOnce> units = {};
#pragma unroll
        for (int i = 0; i < kCopiedAtOnce; ++i) {
            units[i] = load<Unit>(from + lesser(first + i * kStep, bytes - kUnit));
        }
#pragma unroll
        for (int i = 0; i < kCopiedAtOnce; ++i) {
            if (first + i * kStep < bytes) {
                store(to + first + i * kStep, units[i]);
            }
        }
    }
}

HALFBYTE_DEVICE void copy_rows(const CopyRows& args, Nothing& /*shared*/) {
    const int row = block().x / args.blocks_of_row;
    const int from_row = is_given(args.rows) ? *at(args.rows, row) : row;
    const int to_row = is_given(args.output_rows) ? *at(args.output_rows, row) : row;
    if (to_row == op::kNoRow) {
        return;
    }
    const std::int64_t first = std::int64_t{block().x % args.blocks_of_row} * kCopiedBytes;
    const int bytes = static_cast<int>(lesser<std::int64_t>(args.bytes - first, kCopiedBytes));
    const std::byte* from = at(args.input, from_row) + first;
    std::byte* to = at(args.output, to_row) + first;

    const std::uintptr_t edges =
        reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to) | bytes;
    if (edges % sizeof(Words) == 0) {
        copy_units<Words>(from, to, bytes);
    } else if (edges % sizeof(Word) == 0) {
        copy_units<Word>(from, to, bytes);
    } else {
        copy_units<std::uint16_t>(from, to, bytes);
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
