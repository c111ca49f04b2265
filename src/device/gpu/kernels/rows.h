#pragma once

// The light kernels. Unless one says otherwise, its grid is (rows, heads).

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// The grid is (rows, columns).
HALFBYTE_DEVICE void sum_parts(const SumParts& args, Nothing& /*shared*/) {
    const int column = block().y * kThreads + thread();
    if (column < args.output.width) {
        const std::int64_t place = block().x * args.parts.row_stride + column;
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
    if (column < args.input.width) {
        at(args.output, to)[column] = at(args.input, *at(args.rows, block().x))[column];
    }
}

/// The grid is (rows, pieces of all heads).
HALFBYTE_DEVICE void encode(const Encode& args, Nothing& /*shared*/) {
    const int width = args.input.heads * args.input.width;
    const int index = block().y * kThreads + thread();
    if (wave_is_below(index, width / kPiece)) {
        const int column = lesser(index * kPiece, width - kPiece);
        const float* from = at(args.input, block().x, column / args.input.width);
        encode_piece(args.encoding, load_piece(from + column % args.input.width),
                     at(args.output, block().x), width, column, index * kPiece < width);
    }
}

/// A thread's pieces of a stretch of a row, which are loaded together. Past the end they are zeros.
struct Stretch {
    static constexpr int kPieces = 3;
    static constexpr int kWidth = kPieces * kThreads * kPiece;

    HALFBYTE_DEVICE int column(int piece) const {
        return first + (piece * kThreads + thread()) * kPiece;
    }

    HALFBYTE_DEVICE std::array<Piece, kPieces> load(const float* row) const {
        std::array<Piece, kPieces> pieces = {};
#pragma unroll
        for (int i = 0; i < kPieces; ++i) {
            if (column(i) < width) {
                pieces[i] = load_piece(row + column(i));
            }
        }
        return pieces;
    }

    int first;
    int width;
};

/// Returns the input's pieces, to which it adds the addends in place.
HALFBYTE_DEVICE auto add_addends(const Normalize& args, const Stretch& stretch) {
    const Parts& addends = args.addends;
    const std::int64_t first = block().x * addends.row_stride + block().y * addends.head_stride;
    float* input = at(args.input, block().x, block().y);

    auto values = stretch.load(input);
    decltype(values) sums = {};
    for (int part = 0; part < addends.count; ++part) {
        const auto addend = stretch.load(addends.data[part] + first);
#pragma unroll
        for (int i = 0; i < Stretch::kPieces; ++i) {
            add_to(sums[i], addend[i]);
        }
    }
#pragma unroll
    for (int i = 0; i < Stretch::kPieces; ++i) {
        if (addends.count > 0 && stretch.column(i) < stretch.width) {
            add_to(values[i], sums[i]);
            store_piece(input + stretch.column(i), values[i]);
        }
    }
    return values;
}

/// With addends that lie in other devices, this is the fused all-reduce and norm.
HALFBYTE_DEVICE void rms_norm(const Normalize& args, WaveSlots& shared) {
    const int width = args.input.width;
    const int last = (width - 1) / Stretch::kWidth * Stretch::kWidth;
    auto weights = Stretch{last, width}.load(args.weight);

    float squares = 0;
    decltype(weights) values = {};
    for (int first = 0; first < width; first += Stretch::kWidth) {
        values = add_addends(args, {first, width});
#pragma unroll
        for (int i = 0; i < Stretch::kPieces * kPiece; ++i) {
            squares += values[i / kPiece][i % kPiece] * values[i / kPiece][i % kPiece];
        }
    }
    const float scale = inverse_root(reduce_block(squares, kAdd, shared) / width + args.epsilon);

    // The last stretch is still in registers, and mostly it is the only one.
    for (Stretch stretch = {last, width}; stretch.first >= 0; stretch.first -= Stretch::kWidth) {
        if (stretch.first != last) {
            values = stretch.load(at(args.input, block().x, block().y));
            weights = stretch.load(args.weight);
        }
#pragma unroll
        for (int piece = 0; piece < Stretch::kPieces; ++piece) {
            const int column = stretch.column(piece);
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[piece][i] = values[piece][i] * scale * weights[piece][i];
            }
            if (column < width) {
                store_piece(at(args.output, block().x, block().y) + column, values[piece]);
            }
            if (args.encoded.data != nullptr && wave_is_below(column / kPiece, width / kPiece)) {
                encode_piece(args.encoding, values[piece], at(args.encoded, block().x), width,
                             column, column < width);
            }
        }
    }
}

HALFBYTE_DEVICE void layer_norm(const op::LayerNorm& args, WaveSlots& shared) {
    const int width = args.values.width;
    float* values = at(args.values, block().x);

    float sum = 0;
    for (int i = thread(); i < width; i += kThreads) {
        sum += values[i];
    }
    const float mean = reduce_block(sum, kAdd, shared) / width;
    float squares = 0;
    for (int i = thread(); i < width; i += kThreads) {
        squares += (values[i] - mean) * (values[i] - mean);
    }
    const float scale = inverse_root(reduce_block(squares, kAdd, shared) / width + args.epsilon);
    for (int i = thread(); i < width; i += kThreads) {
        values[i] = (values[i] - mean) * scale * at(args.weight, 0)[i] + at(args.bias, 0)[i];
    }
}

HALFBYTE_DEVICE void rope_angles(const op::RopeAngles& args, Nothing& /*shared*/) {
    const int pairs = args.frequencies.width;
    const auto position = static_cast<float>(*at(args.positions, block().x));
    float* output = at(args.output, block().x);
    for (int j = thread(); j < pairs; j += kThreads) {
        // The product is rounded to float32, as it was in training.
        const Turn turn = turn_by(position * at(args.frequencies, 0)[j]);
        output[j] = turn.cosine * args.magnitude;
        output[pairs + j] = turn.sine * args.magnitude;
    }
}

/// The grid is (rows, pairs of all heads).
HALFBYTE_DEVICE void rotate(const op::Rotate& args, Nothing& /*shared*/) {
    const int pairs = args.input.width / 2;
    const int index = block().y * kThreads + thread();
    if (index >= pairs * args.input.heads) {
        return;
    }
    const int j = index % pairs;
    const bool adjacent = args.pairing == RopePairing::adjacent;
    const int place = adjacent ? 2 * j : j;
    const int partner = place + (adjacent ? 1 : pairs);

    const float cosine = at(args.angles, block().x)[j];
    const float sine = at(args.angles, block().x)[pairs + j];
    const float* input = at(args.input, block().x, index / pairs);
    const float first = input[place];
    const float second = input[partner];
    float* output = at(args.output, block().x, index / pairs);
    output[place] = first * cosine - second * sine;
    output[partner] = second * cosine + first * sine;
}

HALFBYTE_DEVICE void store_rows(const StoreRows& args, Nothing& /*shared*/) {
    if (is_given(args.batch.read_only) && *at(args.batch.read_only, block().x) != 0) {
        return;
    }
    const int width = args.cache.width;
    for (int index = thread(); wave_is_below(index, width / kPiece); index += kThreads) {
        const Context context(args.batch, block().x);
        std::byte* vector = at(args.cache.slots, context.slot(context.position), block().y);
        const int column = index * kPiece;
        Piece values = {};
        if (column < width) {
            values = load_piece(at(args.values, block().x, block().y) + column);
        }
        if (!args.cache.fp8) {
            encode_piece(Encoding::bf16, values, vector, width, column, column < width);
            continue;
        }

        constexpr float kLeast = std::numeric_limits<float>::min() * kE4m3Max;
        const Word bits = largest_magnitude<kCacheScaleWidth / kPiece>(values);
        const float scale =
            bits < kInfinityBits ? greater(std::bit_cast<float>(bits), kLeast) / kE4m3Max : kNan;
#pragma unroll
        for (float& value : values) {
            value /= scale;
        }
        if (column < width) {
            store_fp8(vector + column, values);
            if (column % kCacheScaleWidth == 0) {
                store(vector + width + sizeof scale * (column / kCacheScaleWidth), scale);
            }
        }
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
