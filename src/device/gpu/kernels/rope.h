#pragma once

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The piece at `column` of the turned columns. `read(column)` gives one of them before the turn.
template <class Read>
HALFBYTE_DEVICE Piece turned_piece(const Turning& turning, std::int64_t row, int column,
                                   const Read& read, bool backwards = false) {
    const int pairs = turning.width / 2;
    const float* angles = turning.angles + row * turning.row_stride;
    const Piece own = read(column);
    const float sign = backwards ? -1 : 1;
    Piece turned = {};
    if (turning.pairing == RopePairing::adjacent) {
        const auto cosines = load<Float4>(angles + column / 2);
        const auto sines = load<Float4>(angles + pairs + column / 2) * sign;
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            turned[i] = own[i] * cosines[i / 2] + (i % 2 == 0 ? -1 : 1) * own[i ^ 1] * sines[i / 2];
        }
        return turned;
    }

    const bool is_first = column < pairs;
    const int pair = is_first ? column : column - pairs;
    const Piece partner = read(is_first ? pair + pairs : pair);
    const Piece cosines = load_piece(angles + pair);
    const Piece sines = load_piece(angles + pairs + pair);
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        turned[i] =
            own[i] * cosines[i] + (is_first != backwards ? -partner[i] : partner[i]) * sines[i];
    }
    return turned;
}

/// In BF16.
HALFBYTE_DEVICE Words query_piece(const Queries& queries, int row, int head, int column) {
    if (const int turned = column - queries.first_turned;
        turned >= 0 && turned < queries.turning.width) {
        const auto read = [&](int place) { return read_piece(queries.unturned, row, head, place); };
        return narrow(turned_piece(queries.turning, row, turned, read));
    }
    return queries.values.encoding == Encoding::f32
               ? narrow(read_piece(queries.values, row, head, column))
               : load<Words>(at(queries.values, row, head, column));
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
