#pragma once

// What the products of every chip share: a block's part of the work, and the end of it.

#include "device/gpu/arguments/products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A block's share of a launch: some rows times some tiles. With a fused gate, the first half of
/// the tiles are the gate's, and the rest are the same ones of the up matrix.
class Job {
public:
    HALFBYTE_DEVICE Job(const Multiply& args, Tile tile, Grid place) : args_(args), head_(place.z) {
        UseGroup group = {place.z, 0, args.rows};
        int part = place.y;
        if (args.groups != nullptr) {
            const UseGroup* own = args.groups + place.y / args.blocks_of_group;
            group = {load<int>(&own->expert), load<int>(&own->first), load<int>(&own->count)};
            part = place.y % args.blocks_of_group;
        }
        first_ = group.first + part * tile.rows;
        rows = lesser(tile.rows, group.count - part * tile.rows);

#pragma unroll
        for (int later = 1; later < op::kMostParts; ++later) {
            side_ =
                later < args.side_count && place.x >= args.sides[later].first_block ? later : side_;
        }
        product = {
            .weight = args.sides[side_].weight,
            .reader = tile.takes_guest && args.sides[side_].is_guest ? Reader::bf16 : tile.reader,
            .bias = args.sides[side_].bias};
        if (args.products != nullptr) {
            product = args.products[group.expert];
        }
        tiles_ = tile.outputs / (product.gating == Gating::fused ? 2 * kTile : kTile);
        first_tile_ = (place.x - args.sides[side_].first_block) * tiles_;
        is_guest = tile.takes_guest && product.reader == Reader::bf16;
        is_idle = rows <= 0 || first_tile_ * kTile >= product.weight.rows ||
                  (is_guest ? args.guest_input.data == nullptr : product.reader != tile.reader);
    }

    HALFBYTE_DEVICE Weight weight_of(int tile) const {
        const Weight gate = product.weight;
        const Weight up = product.up;
        return tile < tiles_ ? gate : up;
    }

    /// Tiles past the end repeat the last, and so do rows. Their results are dropped.
    HALFBYTE_DEVICE int tile_in_weight(int tile) const {
        return lesser(first_tile_ + (tile < tiles_ ? tile : tile - tiles_),
                      (product.weight.rows - 1) / kTile);
    }

    /// The rows of a block may lie more than 4 GiB apart.
    HALFBYTE_DEVICE const std::byte* input_row(int row) const {
        return at(own_input(), output_row(row) / args_.uses_of_input, head_);
    }

    /// The same for several, whose loads are then in flight together.
    template <Encoding kEncoding, std::size_t kCount>
    HALFBYTE_DEVICE std::array<const std::byte*, kCount> input_rows(
        std::array<int, kCount> some) const {
#pragma unroll
        for (int& row : some) {
            row = first_ + lesser(row, rows - 1);
        }
        if (args_.groups != nullptr) {
#pragma unroll
            for (int& row : some) {
                row = load<Word>(args_.uses + row) / args_.uses_of_input;
            }
        }
        Rows input = own_input();
        input.encoding = kEncoding;
        std::array<const std::byte*, kCount> starts = {};
#pragma unroll
        for (std::size_t i = 0; i < kCount; ++i) {
            starts[i] = at(input, some[i], head_);
        }
        return starts;
    }

    HALFBYTE_DEVICE int output_row(int row) const {
        const int place = first_ + lesser(row, rows - 1);
        return args_.groups != nullptr ? load<int>(args_.uses + place) : place;
    }

    /// For `count` of the block's rows from `first`, which all its threads share.
    /// `sums(row, column)` gives a piece of the block's results.
    template <class ReadSums>
    HALFBYTE_DEVICE void finish(int first, int count, const ReadSums& sums) const {
        const int pieces = tiles_ * kTile / kPiece;
        count = lesser(count, rows - first);
        for (int i = thread(); wave_is_below(i, count * pieces); i += isa::threads()) {
            const int row = first + lesser(i / pieces, count - 1);
            const int column = i % pieces * kPiece;
            const bool is_fused = product.gating == Gating::fused;
            finish_piece(row, column, sums(row, column),
                         is_fused ? sums(row, tiles_ * kTile + column) : Piece{},
                         i < count * pieces);
        }
    }

    /// As with `write_piece`, the whole wave must call it. `ups` count only with a fused gate.
    HALFBYTE_DEVICE void finish_piece(int row, int column, const Piece& sums, const Piece& ups,
                                      bool writes) const {
        finish_output(output_row(row), column, sums, ups, writes);
    }

    /// The same, for a `row` of the output.
    HALFBYTE_DEVICE void finish_output(int row, int column, const Piece& sums, const Piece& ups,
                                       bool writes) const {
        const int output = first_tile_ * kTile + column;
        const int inside = writes ? product.weight.rows - output : 0;
        Rows results = args_.sides[side_].output;

        Piece values = scaled(sums, product.weight);
        if (product.bias != nullptr && inside > 0) {
#pragma unroll
            for (int i = 0; i < kPiece; ++i) {
                values[i] += load<float>(product.bias + output + lesser(i, inside - 1));
            }
        }
        if (product.gating != Gating::none) {
            Piece gates = values;
            if (product.gating == Gating::fused) {
                values = scaled(ups, product.up);
                if (product.up_bias != nullptr && inside > 0) {
                    add_to(values, load_piece(product.up_bias + output));
                }
            } else if (inside > 0) {
                gates = read_piece(args_.gates, row, 0, output);
            }
            values = gated(gates, values, args_.swiglu);
            results.encoding = product.result;
            results.width = product.weight.rows;
        }

        std::byte* to = at(results, row, head_, output);
        if (results.encoding != Encoding::f32 ||
            (inside >= kPiece && reinterpret_cast<std::uintptr_t>(to) % sizeof(Float4) == 0)) {
            write_piece(results, row, head_, output, values, inside > 0);
            return;
        }
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            if (i < inside) {
                store(to + i * sizeof(float), values[i]);
            }
        }
    }

    Product product;
    int rows;
    bool is_guest;
    bool is_idle;

private:
    HALFBYTE_DEVICE Rows own_input() const { return is_guest ? args_.guest_input : args_.input; }

    static HALFBYTE_DEVICE Piece scaled(Piece values, const Weight& weight) {
        const float factor = weight.tensor_scale.multiplier / weight.tensor_scale.divisor;
#pragma unroll
        for (float& value : values) {
            value *= factor;
        }
        return values;
    }

    /// The clamps let a NaN through.
    static HALFBYTE_DEVICE Piece gated(const Piece& gates, Piece ups, op::Swiglu swiglu) {
#pragma unroll
        for (int i = 0; i < kPiece; ++i) {
            const float gate = lesser(gates[i], swiglu.limit);
            const float up = greater(lesser(ups[i], swiglu.limit), -swiglu.limit);
            ups[i] = gate / (1 + exponential(-swiglu.steepness * gate)) * (up + swiglu.offset);
        }
        return ups;
    }

    const Multiply& args_;
    int head_;
    int side_ = 0;
    int first_;
    int first_tile_;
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
