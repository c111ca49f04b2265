#pragma once

// Weights, and the kernels that read them.

#include "base/rounding.h"
#include "device/gpu/arguments/common.h"

namespace halfbyte::gpu {

/// The ways to feed a weight to the matrix instruction. The last two give it MXFP4 as it is stored,
/// and the others unpack to BF16.
enum class Reader { bf16, fp8, int8, nvfp4, mxfp4, mxfp4_by_fp8, mxfp4_by_fp4, none };

/// A weight is cut into tiles of 16 rows. For AMD, those are cut into steps of 128 columns. A step
/// is 64 runs of 32 values: run 16g + r is block g of row r. The runs' first 16 bytes lie together,
/// then their next 16, so a wave reads one stretch of memory with each load.
///
/// For NVIDIA, a tile is cut into slabs of 64 columns, and a slab is a run for each of 32 lanes,
/// with their chunks together in the same way. A run is four operands of the matrix instruction, as
/// the lane's registers hold them: lane 4g + t has pairs of values from the rows g and g + 8.
struct Weight {
    static constexpr int kSlab = 64;
    static constexpr int kStep = 128;
    static constexpr int kRuns = 64;

    const std::byte* values = nullptr;
    const std::byte* scales = nullptr;  // [tile][step][scaled run]
    int rows = 0;
    int columns = 0;
    int scaled_runs = kRuns;  // or 16, if a row has one scale for a whole step
    TensorScale tensor_scale;

    // NVIDIA's scales are [tile][slab][pair of rows], less any axis along which none differs.
    int tile_scales = 0;
    int slab_scales = 0;
    int pair_scales = 0;

    constexpr int steps() const { return divide_up(columns, kStep); }
    constexpr int slabs() const { return divide_up(columns, kSlab); }
};

/// Of 16 bytes, in a run.
constexpr int chunks_of(Reader reader) {
    if (reader == Reader::bf16) {
        return 4;
    }
    return reader == Reader::fp8 || reader == Reader::int8 ? 2 : 1;
}

constexpr int scale_bytes_of(Reader reader) {
    switch (reader) {
        case Reader::bf16:
            return 0;
        case Reader::fp8:
            return 4;
        case Reader::int8:
        case Reader::nvfp4:
            return 2;
        default:
            return 1;
    }
}

/// Of a slab in one row. NVIDIA's kernels read those of two rows at once.
constexpr int slab_scale_bytes_of(Reader reader) {
    return Weight::kSlab / kMxBlock * scale_bytes_of(reader);
}

/// NVIDIA's kernels unpack a 4-bit code to 2^-126 times its value, and MXFP4's scales make up for
/// it.
inline constexpr int kFp4Shift = 126;

enum class Gating {
    none,
    fused,  // `weight` is the gate, and the result is silu(gate) * up
    stored  // `weight` is the up matrix, and the gate's results are in memory
};

struct Product {
    Weight weight;
    Weight up;
    Gating gating = Gating::none;
    Reader reader = Reader::none;
    Encoding result = Encoding::f32;
};

/// Some neighbours in a list of uses that is sorted by expert. Use = row * uses of a row + place.
struct UseGroup {
    int expert = 0;
    int first = 0;
    int count = 0;
};

inline constexpr int kMostSplitTiles = 4;
inline constexpr int kStagedTiles = 8;
inline constexpr int kMostStagedRows = 64;

inline constexpr int kPipedTiles = 8;
inline constexpr int kMostSegments = 8;

/// NVIDIA's kernels sum so many slabs at a time from zero, and add those sums in order.
constexpr int segment_slabs(int slabs) {
    return round_up(divide_up(slabs, kMostSegments), 4);
}

/// The grid is (outputs, rows or groups, heads).
struct Multiply {
    Product lone;
    const Product* products = nullptr;  // for each head or expert; without them, `lone`
    Reader reader = Reader::none;       // products with another are left to another launch

    int rows = 0;
    int block_rows = 0;
    int block_tiles = 0;

    // With groups, the output has a row for each use.
    const UseGroup* groups = nullptr;
    const int* uses = nullptr;
    int uses_of_input = 1;
    int blocks_of_group = 1;

    Rows input;
    Rows output;
    Rows gates;
    const float* bias = nullptr;

    // With this, so many neighbouring blocks each leave a segment's sums there for `add_segments`,
    // in which they each take 16 of the rows.
    float* segments = nullptr;
    int sharers = 1;
};

struct EmbedRows {
    Weight table;
    Reader reader = Reader::none;
    Ints tokens;
    Floats output;
    TokenId first_token = 0;
    float scale = 1;
};

}  // namespace halfbyte::gpu
