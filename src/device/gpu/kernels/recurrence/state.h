#pragma once

#include "device/gpu/kernels/recurrence/feed.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

using Float1 [[gnu::vector_size(4)]] = float;
using Float2 [[gnu::vector_size(8)]] = float;

/// A piece, as AMD's packed arithmetic takes it.
using PieceInPairs = std::array<Float2, kPiece / 2>;

HALFBYTE_DEVICE PieceInPairs in_pairs(Float4 low, Float4 high) {
    return {Float2{low[0], low[1]}, Float2{low[2], low[3]}, Float2{high[0], high[1]},
            Float2{high[2], high[3]}};
}

HALFBYTE_DEVICE Float2 multiply_add(Float2 left, Float2 right, Float2 addend) {
#if __has_builtin(__builtin_elementwise_fma)
    return __builtin_elementwise_fma(left, right, addend);
#else
    return Float2{__builtin_fmaf(left[0], right[0], addend[0]),
                  __builtin_fmaf(left[1], right[1], addend[1])};
#endif
}

/// A lane's part of a state: a piece of the keys, for each of its value columns.
template <StateBlock kShape>
class StateColumns {
public:
    static constexpr int kColumns = kShape.lane_columns;
    using Sums = std::conditional_t<kColumns == 1, Float1, Float4>;

    /// What this lane needs of a token.
    struct Operands {
        PieceInPairs factors;
        PieceInPairs key;
        PieceInPairs query;
        Sums values;
    };

    HALFBYTE_DEVICE StateColumns(const DeltaTokens& args, const HeadOfRun& own)
        : args_(args),
          own_(own),
          column_(block().y * kShape.columns() + thread() / kVectorLanes * kColumns) {
        if (own.tokens.run.held > 0 && has_keys()) {
#pragma unroll
            for (int i = 0; i < kColumns; ++i) {
                const float* from = place(own.tokens.run.state, i);
                columns_[i] = in_pairs(load<Float4>(from), load<Float4>(from + key_width() / 2));
            }
        }
    }

    HALFBYTE_DEVICE Operands read(const PreparedToken& token) const {
        const auto piece_of = [&](int part) {
            const int first = prepared_place(part, 0) / 4 + thread() % kVectorLanes;
            return in_pairs(token[first], token[first + kVectorLanes]);
        };
        const auto* values = reinterpret_cast<const Sums*>(&token);
        return {piece_of(kDecayPart), piece_of(kKeyPart), piece_of(kQueryPart),
                values[prepared_place(kValuePart, column_) / kColumns]};
    }

    /// Returns this lane's part of the token's outputs.
    HALFBYTE_DEVICE Sums take_in(const Operands& token) {
        for_each_pair([&](int column, int i) { columns_[column][i] *= token.factors[i]; });

        Sums errors = dots_with(token.key);
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
            errors[column] =
                token.values[column] - reduce_lanes<kVectorLanes>(errors[column], kAdd);
        }
        for_each_pair([&](int column, int i) {
            Float2& pair = columns_[column][i];
            pair = multiply_add(token.key[i], Float2{errors[column], errors[column]}, pair);
        });
        return dots_with(token.query);
    }

    HALFBYTE_DEVICE void write(int position, const Sums& outputs) const {
        const int row = own_.tokens.row(position);
        if constexpr (kColumns == 1) {
            write_value(args_.output, row, own_.head, column_, outputs[0]);
        } else if (std::byte* to = at(args_.output, row, own_.head, column_);
                   args_.output.encoding == Encoding::f32) {
            store(to, outputs);
        } else {
            store(to, isa::pack_bf16(outputs[0], outputs[1]) |
                          std::uint64_t{isa::pack_bf16(outputs[2], outputs[3])} << 32);
        }
    }

    /// To each state that is due at this position.
    HALFBYTE_DEVICE void save_at(int position) const {
        const RunPositions& tokens = own_.tokens;
#pragma unroll
        for (const op::Snapshot& snapshot : tokens.run.snapshots) {
            if (snapshot.position == position && tokens.makes(snapshot)) {
                save(snapshot.state);
            }
        }
        if (position == tokens.settled()) {
            save(tokens.run.state);
        }
    }

private:
    /// The columns take turns, since none waits for another.
    template <class Body>
    HALFBYTE_DEVICE static void for_each_pair(const Body& body) {
#pragma unroll
        for (int i = 0; i < kColumns * kPiece / 2; ++i) {
            body(i % kColumns, i / kColumns);
        }
    }

    HALFBYTE_DEVICE Sums dots_with(const PieceInPairs& piece) const {
        std::array<Float2, kColumns> strands = {};
        for_each_pair([&](int column, int i) {
            strands[column] = multiply_add(piece[i], columns_[column][i], strands[column]);
        });
        Sums sums = {};
#pragma unroll
        for (int column = 0; column < kColumns; ++column) {
            sums[column] = strands[column][0] + strands[column][1];
        }
        return sums;
    }

    HALFBYTE_DEVICE int key_width() const { return args_.inputs[kKeyPart].width; }
    HALFBYTE_DEVICE bool has_keys() const { return thread() % kVectorLanes * kPiece < key_width(); }

    /// Of the first half of a piece. As in a prepared vector, the second halves follow all those.
    HALFBYTE_DEVICE float* place(int state, int index) const {
        const int column = own_.head * args_.inputs[kValuePart].width + column_ + index;
        return at(args_.matrices, state) + column * key_width() + 4 * (thread() % kVectorLanes);
    }

    HALFBYTE_DEVICE void save(int state) const {
        state = isa::afresh(isa::same_in_wave(state));
        if (has_keys()) {
#pragma unroll
            for (int i = 0; i < kColumns; ++i) {
                const auto [a, b, c, d] = columns_[i];
                store(place(state, i), Float4{a[0], a[1], b[0], b[1]});
                store(place(state, i) + key_width() / 2, Float4{c[0], c[1], d[0], d[1]});
            }
        }
    }

    const DeltaTokens& args_;
    const HeadOfRun& own_;
    int column_;
    std::array<PieceInPairs, kColumns> columns_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
