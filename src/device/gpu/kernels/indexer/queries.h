#pragma once

// The indexer's queries on their way to shared memory. A lane takes the same piece of several
// heads, so their loads go out together, and they share RoPE's angles.

#include "device/gpu/kernels/indexer/products.h"
#include "device/gpu/kernels/indexer/tasks.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

inline constexpr int kHeadsSideBySide = kLanes / kKeyPieces;
inline constexpr int kHeadsInLane = kPiecesInFlight;
inline constexpr int kHeadsInWave = kHeadsInLane * kHeadsSideBySide;

HALFBYTE_DEVICE int slabs_in_row(const ScoreKeys& args) {
    return args.queries.heads > kSlabHeads ? 2 : 1;
}

/// RoPE for one piece of many heads. It has the bits of `turned_piece`, but no branch.
class PieceTurn {
public:
    HALFBYTE_DEVICE PieceTurn(const Turning& turning, int row, int column)
        : is_adjacent_(turning.pairing == RopePairing::adjacent) {
        const int pairs = turning.width / 2;
        const bool is_first = column < pairs;
        partner_ = is_adjacent_ ? column : column + (is_first ? pairs : -pairs);

        const int pair = is_adjacent_ ? column / 2 : lesser(column, partner_);
        const auto read = [&](int place) {
            const float* from = turning.angles + row * turning.row_stride + place;
            return join(load<Float4>(from), load<Float4>(from + (is_adjacent_ ? 0 : 4)));
        };
        const Piece cosines = read(pair);
        const Piece sines = read(pairs + pair);
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            const float sign = (is_adjacent_ ? i % 2 == 0 : is_first) ? -1 : 1;
            cosines_[i] = pick(cosines[i / 2], cosines[i]);
            sines_[i] = sign * pick(sines[i / 2], sines[i]);
        }
    }

    /// The column of the piece that holds the other value of each pair.
    HALFBYTE_DEVICE int partner() const { return partner_; }

    HALFBYTE_DEVICE Words turn(Words piece, Words partner) const {
        const Piece own = widen_bf16(piece);
        const Piece other = widen_bf16(is_adjacent_ ? partner << 16 | partner >> 16 : partner);
        Piece turned = {};
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            turned[i] = own[i] * cosines_[i] + other[i] * sines_[i];
        }
        return narrow(turned);
    }

private:
    HALFBYTE_DEVICE float pick(float adjacent, float halves) const {
        return is_adjacent_ ? adjacent : halves;
    }

    bool is_adjacent_;
    int partner_;
    Piece cosines_;
    Piece sines_;
};

/// The lane's piece of every `kHeadsSideBySide`-th head, as `query_piece` would give it. Heads past
/// the last repeat it, and columns past the last are zeros.
HALFBYTE_DEVICE std::array<Words, kHeadsInLane> index_query_pieces(const Queries& queries, int row,
                                                                   int first_head) {
    const int column = lane() % kKeyPieces * kPiece;
    const int turned = column - queries.first_turned;
    const bool turns = turned >= 0 && turned < queries.turning.width;

    // One set of loads serves both kinds of column, so that neither waits for the other.
    const auto pick = [&](auto if_turned, auto if_not) { return turns ? if_turned : if_not; };
    const std::byte* first = pick(at(queries.unturned, row), at(queries.values, row));
    const int head_stride =
        pick(isa::afresh(queries.unturned.head_stride), isa::afresh(queries.values.head_stride));
    const auto read = [&](int place) {
        std::array<Words, kHeadsInLane> pieces = {};
#pragma unroll
        for (int i = 0; i < kHeadsInLane; ++i) {
            const int head = lesser(first_head + i * kHeadsSideBySide, queries.heads - 1);
            pieces[i] = load<Words>(first + static_cast<Word>(2 * (head * head_stride + place)));
        }
        return pieces;
    };

    auto pieces = read(pick(turned, lesser(column, queries.width - kPiece)));
    if (turns) {
        const PieceTurn turn(queries.turning, row, turned);
        const auto partners = read(turn.partner());
#pragma unroll
        for (int i = 0; i < kHeadsInLane; ++i) {
            pieces[i] = turn.turn(pieces[i], partners[i]);
        }
    }
#pragma unroll
    for (Words& piece : pieces) {
        piece &= column < queries.width ? ~0U : 0;
    }
    return pieces;
}

/// The whole block calls it.
HALFBYTE_DEVICE void stage_index_queries(const ScoreKeys& args, const ScoreTasks::Place* places,
                                         int rows, QuerySlabs& slabs) {
    const int heads = args.queries.heads;
    const int row_heads = slabs_in_row(args) * kSlabHeads;
#pragma unroll 1
    for (int first = wave() * kHeadsInWave; first < rows * row_heads;
         first += kWaves * kHeadsInWave) {
        const int place = first >> __builtin_ctz(row_heads);
        const int row = isa::same_in_wave(places[place].row);
        const int first_head = first - place * row_heads;

        const int weighed = lane() % kHeadsInWave;
        const auto weight =
            load<float>(at(args.head_weights, row) + lesser(first_head + weighed, heads - 1));
        const int beside = lane() / kKeyPieces;
        const auto pieces = index_query_pieces(args.queries, row, first_head + beside);

        slabs.set_weight(first + weighed, first_head + weighed < heads ? weight : 0);
#pragma unroll
        for (int i = 0; i < kHeadsInLane; ++i) {
            slabs.set_piece(first + beside + i * kHeadsSideBySide, lane() % kKeyPieces, pieces[i]);
        }
    }
    slabs.publish();
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
