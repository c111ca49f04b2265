#pragma once

// All that the delta rule does to a token without the state, for all tokens at once.
//
// The key and the value are both scaled by the root of the strength, which leaves the chain with
// S += key * (value - key . S).

#include "device/gpu/kernels/recurrence/inputs.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct WaveForEachPart {
    static constexpr int kBlockThreads = kTokenParts * kLanes;
};

inline constexpr int kInNoRun = -1;

HALFBYTE_DEVICE int run_of_row(const Tensor<op::Run>& runs, int row) {
    for (int first = 0; first < runs.rows; first += kLanes) {
        const op::Run* run = at(runs, lesser(first + lane(), runs.rows - 1));
        const auto place = static_cast<Word>(row - load<int>(&run->first_row));
        if (const std::uint64_t votes = isa::ballot(place < load<Word>(&run->rows))) {
            return first + std::countr_zero(votes);
        }
    }
    return kInNoRun;
}

HALFBYTE_DEVICE Piece convolved(const DeltaTokens& args, const HeadOfRun& own,
                                const TokenInput& input, int position, int column) {
    const float* taps = input.taps + own.head / input.group * input.width + column;
    Piece sums = {};
#pragma unroll
    for (int back = kMostTaps - 1; back >= 0; --back) {
        const bool counts = back < args.taps && back <= position;
        const int distance = counts ? back : 0;
        const Piece values = own.piece(input, position - distance, column);
        const Piece weights = load_piece(taps + (args.taps - 1 - distance) * input.tap_stride);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            sums[i] = __builtin_fmaf(counts ? weights[i] : 0, values[i], sums[i]);
        }
    }
#pragma unroll
    for (float& sum : sums) {
        sum *= sigmoid(sum);
    }
    return sums;
}

HALFBYTE_DEVICE Piece decay_factors(const DeltaTokens& args, const HeadOfRun& own, int position,
                                    int column) {
    const TokenInput& input = args.inputs[kDecayPart];
    const float rate = exponential(load<float>(args.log_rates + own.head));
    const auto factor_of = [&](float x) {
        return exponential(args.floor < 0 ? args.floor * sigmoid(rate * x) : -rate * softplus(x));
    };

    const float* bias = args.decay_bias + own.head * input.width + column;
    if (input.width == 1) {
        const float factor = factor_of(own.value(input, position) + load<float>(bias));
        return {factor, factor, factor, factor, factor, factor, factor, factor};
    }
    Piece factors = own.piece(input, position, column);
    add_to(factors, load_piece(bias));
#pragma unroll
    for (float& factor : factors) {
        factor = factor_of(factor);
    }
    return factors;
}

/// The grid is (slots, heads), and a wave takes one part of as many heads as it holds.
HALFBYTE_DEVICE void prepare_tokens(const DeltaTokens& args, WaveForEachPart& /*shared*/) {
    const int behind = block().x - args.positions.rows;
    const int run = behind < 0 ? run_of_row(args.runs, block().x) : behind / args.most_behind;
    if (run == kInNoRun) {
        return;
    }
    const int head = block().y * (kLanes / kVectorLanes) + lane() / kVectorLanes;
    const HeadOfRun own(args, run, lesser(head, args.heads - 1));
    const RunPositions& tokens = own.tokens;
    const int position = behind < 0 ? tokens.start + block().x - tokens.run.first_row
                                    : tokens.run.held + behind % args.most_behind;
    if (behind >= 0 && position >= tokens.start) {
        return;
    }

    // Lanes past a vector's end repeat its start. The chain takes zeros from them.
    const int part = wave();
    const TokenInput& input = args.inputs[part];
    const int column = lane() % kVectorLanes * kPiece;
    const int read_column = column < input.width ? column : 0;
    const bool is_inside = column < args.inputs[part == kValuePart ? kValuePart : kKeyPart].width;

    Piece values;
    float scale = 1;
    if (part == kDecayPart) {
        values = decay_factors(args, own, position, read_column);
    } else {
        const float strength = own.value(args.strengths, position);
        values = convolved(args, own, input, position, read_column);
        scale = inverse_root(part == kQueryPart ? input.width : 1 + exponential(-strength));
    }
    if (part < kValuePart) {
        float squares = 0;
#pragma unroll
        for (const float value : values) {
            squares = __builtin_fmaf(value, value, squares);
        }
        scale *= inverse_root(reduce_lanes<kVectorLanes>(is_inside ? squares : 0, kAdd) +
                              op::DeltaRule::kLengthEpsilon);
    }

    if (head < args.heads) {
#pragma unroll
        for (int i = 0; i < kPiece; i += 4) {
            const Float4 half = {values[i], values[i + 1], values[i + 2], values[i + 3]};
            store(own.prepared(position) + prepared_place(part, column + i),
                  half * (is_inside ? scale : 0));
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
