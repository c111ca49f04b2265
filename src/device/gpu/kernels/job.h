#pragma once

// What the products of every chip share: a block's part of the work, and the end of it.

#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A block's share of a launch: some rows times some tiles. With a fused gate, the first half of
/// the tiles are the gate's, and the rest are the same ones of the up matrix.
class Job {
public:
    HALFBYTE_DEVICE Job(const Multiply& args, Grid place) : args_(args), place_(place) {
        UseGroup group = {place.z, 0, args.rows};
        int part = place.y;
        if (args.groups != nullptr) {
            group = args.groups[place.y / args.blocks_of_group];
            part = place.y % args.blocks_of_group;
        }
        first_ = group.first;
        rows = group.count;
        keep_rows(part * args.block_rows, args.block_rows);
        product = args.lone;
        if (args.products != nullptr) {
            product = args.products[group.expert];
        }
        tiles_ = product.gating == Gating::fused ? args.block_tiles / 2 : args.block_tiles;
    }

    HALFBYTE_DEVICE void keep_rows(int first, int most) {
        first_ += first;
        rows = lesser(most, rows - first);
    }

    HALFBYTE_DEVICE bool is_idle() const {
        return rows <= 0 || product.reader != args_.reader || first_output() >= product.weight.rows;
    }

    HALFBYTE_DEVICE Weight weight_of(int tile) const {
        const Weight gate = product.weight;
        const Weight up = product.up;
        return tile < tiles_ ? gate : up;
    }

    /// Tiles past the end repeat the last, and so do rows. Their results are dropped.
    HALFBYTE_DEVICE int tile_in_weight(int tile) const {
        return lesser(place_.x * tiles_ + (tile < tiles_ ? tile : tile - tiles_),
                      (product.weight.rows - 1) / kTile);
    }

    HALFBYTE_DEVICE const std::byte* input_row(int row) const {
        return at(args_.input, output_row(row) / args_.uses_of_input, place_.z);
    }

    /// `sums(row, column)` gives a piece of the block's results.
    template <class ReadSums>
    HALFBYTE_DEVICE void finish(const ReadSums& sums) const {
        const int pieces = tiles_ * kTile / kPiece;
        for (int i = thread(); wave_is_below(i, rows * pieces); i += kThreads) {
            const int row = lesser(i / pieces, rows - 1);
            const int column = i % pieces * kPiece;
            const int output = first_output() + column;
            const bool writes = i < rows * pieces && output < product.weight.rows;

            Piece values = scaled(sums(row, column), product.weight);
            if (product.gating == Gating::fused) {
                values = gated(values, scaled(sums(row, tiles_ * kTile + column), product.up));
            } else if (product.gating == Gating::stored && writes) {
                const auto* gates = reinterpret_cast<float*>(at(args_.gates, output_row(row)));
                values = gated(load_piece(gates + output), values);
            }

            std::byte* to = at(args_.output, output_row(row), place_.z);
            if (product.result != Encoding::f32) {
                encode_piece(product.result, values, to, product.weight.rows, output, writes);
            } else if (writes) {
                write_floats(values, reinterpret_cast<float*>(to), output);
            }
        }
    }

    Product product;
    int rows;

private:
    HALFBYTE_DEVICE int first_output() const { return place_.x * tiles_ * kTile; }

    HALFBYTE_DEVICE int output_row(int row) const {
        const int place = first_ + lesser(row, rows - 1);
        return args_.groups != nullptr ? load<int>(args_.uses + place) : place;
    }

    static HALFBYTE_DEVICE Piece scaled(Piece values, const Weight& weight) {
        const float factor = weight.tensor_scale.multiplier / weight.tensor_scale.divisor;
#pragma unroll
        for (float& value : values) {
            value *= factor;
        }
        return values;
    }

    static HALFBYTE_DEVICE Piece gated(const Piece& gates, Piece ups) {
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            ups[i] *= gates[i] / (1 + exponential(-gates[i]));
        }
        return ups;
    }

    HALFBYTE_DEVICE void write_floats(const Piece& values, float* row, int output) const {
        const bool aligned = reinterpret_cast<std::uintptr_t>(row) % sizeof(Float4) == 0;
        if (aligned && args_.bias == nullptr && output + kPiece <= product.weight.rows) {
            store_piece(row + output, values);
            return;
        }
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            if (output + i < product.weight.rows) {
                const float bias = args_.bias != nullptr ? load<float>(args_.bias + output + i) : 0;
                store(row + output + i, values[i] + bias);
            }
        }
    }

    const Multiply& args_;
    Grid place_;
    int first_;
    int tiles_;  // of outputs
};

HALFBYTE_DEVICE Piece shared_piece(const float* from) {
    const auto* halves = reinterpret_cast<const Float4*>(from);
    return join(halves[0], halves[1]);
}

// Rows in shared memory are 16 bytes longer than they need be, so that they start in other banks.
template <int kRows, int kTiles>
using SharedSums = std::array<std::array<float, kTiles * kTile + 4>, kRows>;

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
