#pragma once

// Where a run's tokens are: as they came, and once they are prepared.

#include "device/gpu/arguments/recurrence.h"
#include "device/gpu/kernels/memory.h"
#include "device/run_positions.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A prepared vector has the first halves of its pieces, and then the second, so that neighbouring
/// lanes read neighbouring banks of shared memory.
HALFBYTE_DEVICE int prepared_place(int part, int column) {
    return part * kMostRecurrentWidth + column % kPiece / 4 * (kMostRecurrentWidth / 2) +
           column / kPiece * 4 + column % 4;
}

/// One value head of one run.
class HeadOfRun {
public:
    HALFBYTE_DEVICE HeadOfRun(const DeltaTokens& args, int run_index, int head_in_launch)
        : head(args.first_head + head_in_launch),
          args_(args),
          prepared_(args.prepared + std::int64_t{head_in_launch} * args.slots * kPreparedFloats),
          first_behind_(args.positions.rows + run_index * args.most_behind) {
        tokens.run = *at(args.runs, run_index);
        tokens.start = tokens.run.rows > 0 ? *at(args.positions, tokens.run.first_row) : 0;
    }

    HALFBYTE_DEVICE float* slot(std::int64_t index) const {
        return prepared_ + index * kPreparedFloats;
    }

    HALFBYTE_DEVICE float* prepared(int position) const {
        return slot(position < tokens.start ? first_behind_ + position - tokens.run.held
                                            : tokens.row(position));
    }

    HALFBYTE_DEVICE float* recent(const TokenInput& input, int state, int position) const {
        return at(args_.recent, state, position % args_.recent.heads) + input.first_recent +
               head / input.group * input.width;
    }

    /// It takes no branch, so the reads of several tokens are in flight together.
    HALFBYTE_DEVICE Piece piece(const TokenInput& input, int position, int column) const {
        const bool is_wide = position < tokens.start || input.rows.encoding == Encoding::f32;
        const std::byte* from = address(input, position, column);
        const auto low = load<Words>(from);
        const auto high = load<Float4>(from + (is_wide ? sizeof low : 0));

        Piece values = join(std::bit_cast<Float4>(low), high);
        const Piece widened = widen_bf16(low);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            values[i] = is_wide ? values[i] : widened[i];
        }
        return values;
    }

    /// Of an input that has one for each head.
    HALFBYTE_DEVICE float value(const TokenInput& input, int position) const {
        return load<float>(address(input, position, 0));
    }

    RunPositions tokens;
    int head;

private:
    HALFBYTE_DEVICE const std::byte* address(const TokenInput& input, int position,
                                             int column) const {
        const int value_bytes = input.rows.encoding == Encoding::f32 ? 4 : 2;
        const std::byte* in_rows =
            input.rows.data + tokens.row(position) * input.rows.row_bytes +
            (head / input.group * input.rows.head_stride + column) * value_bytes;
        const float* in_recent = recent(input, tokens.run.state, position) + column;
        return position < tokens.start ? reinterpret_cast<const std::byte*>(in_recent) : in_rows;
    }

    const DeltaTokens& args_;
    float* prepared_;
    int first_behind_;
};

/// The block copies its head's inputs from `first` to `end` into a state's `recent`.
HALFBYTE_DEVICE void copy_inputs(const DeltaTokens& args, const HeadOfRun& own, int state,
                                 int first, int end) {
    constexpr int kTokenLanes = kTokenParts * kVectorLanes;
    const TokenInput& input = args.inputs[thread() / kVectorLanes % kTokenParts];
    const int column = thread() % kVectorLanes * kPiece;

    for (int position = greater(first, 0) + thread() / kTokenLanes; position < end;
         position += isa::threads() / kTokenLanes) {
        if (column < input.width && own.head % input.group == 0) {
            float* to = own.recent(input, state, position) + column;
            if (input.width == 1) {
                store(to, own.value(input, position));
            } else {
                store_piece(to, own.piece(input, position, column));
            }
        }
        if (thread() % kTokenLanes == 0) {
            store(own.recent(args.strengths, state, position), own.value(args.strengths, position));
        }
    }
}

/// No other block touches these columns of `recent`, and an earlier kernel has prepared all tokens.
HALFBYTE_DEVICE void remember_inputs(const DeltaTokens& args, const HeadOfRun& own) {
    const RunPositions& tokens = own.tokens;
    const int reach = args.taps - 1;
#pragma unroll
    for (const op::Snapshot& snapshot : tokens.run.snapshots) {
        if (tokens.makes(snapshot)) {
            copy_inputs(args, own, snapshot.state, snapshot.position - reach, snapshot.position);
        }
    }
    barrier();  // the run's own rows may replace what those have read
    copy_inputs(args, own, tokens.run.state, greater(tokens.start, tokens.settled() - reach),
                tokens.end());
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
