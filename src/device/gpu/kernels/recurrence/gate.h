#pragma once

#include "device/gpu/arguments/recurrence.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// Each `kVectorLanes` lanes take a head of a row.
HALFBYTE_DEVICE void gate_heads(const GateHeads& args, Nothing& /*shared*/) {
    constexpr int kStep = kVectorLanes * kPiece;
    const int index = block().x * (kThreads / kVectorLanes) + thread() / kVectorLanes;
    const int row = index / args.heads;
    const int head = index % args.heads;
    const int first = thread() % kVectorLanes * kPiece;
    const int end = row < args.rows ? args.width : 0;

    float scale = 1;
    if (args.weight != nullptr) {
        float squares = 0;
        for (int column = first; column < end; column += kStep) {
            for (const float value : read_piece(args.input, row, head, column)) {
                squares += value * value;
            }
        }
        scale = inverse_root(reduce_lanes<kVectorLanes>(squares, kAdd) / args.width + args.epsilon);
    }

    for (int column = first; column < end; column += kStep) {
        Piece values = read_piece(args.input, row, head, column);
        const Piece gates = read_piece(args.gates, row, head, column);
        if (args.weight != nullptr) {
            const Piece weights = load_piece(args.weight + column);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[i] *= scale * weights[i];
            }
        }
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            values[i] *=
                sigmoid(gates[i]) * (args.function == op::GateFunction::silu ? gates[i] : 1);
        }
        write_wide_piece(args.output, row, head, column, values);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
