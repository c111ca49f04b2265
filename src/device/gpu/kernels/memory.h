#pragma once

// Reading and writing tensors, caches and encoded rows, eight values at a time.

#include "base/numbers.h"
#include "device/gpu/kernels/math.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

template <class Value>
HALFBYTE_DEVICE Value* at(const Tensor<Value>& tensor, std::int64_t row, int head = 0) {
    return reinterpret_cast<Value*>(tensor.memory) + tensor.offset + row * tensor.row_stride +
           head * tensor.head_stride;
}

HALFBYTE_DEVICE std::byte* at(const Rows& rows, std::int64_t row, int head = 0, int column = 0) {
    return rows.data + row * rows.row_bytes +
           encoded_value_bytes(rows.encoding, head * rows.head_stride + column);
}

HALFBYTE_DEVICE std::byte* at(const CacheView& cache, std::int64_t slot, int head = 0) {
    return cache.data + slot * cache.token_bytes + head * cache.vector_bytes();
}

template <class Value>
HALFBYTE_DEVICE bool is_given(const Tensor<Value>& tensor) {
    return tensor.memory != nullptr;
}

/// The sequence that a row belongs to.
struct Context {
    HALFBYTE_DEVICE Context(const Batch& batch, int row)
        : pages(at(batch.page_tables, *at(batch.first_pages, row))),
          page_size(batch.page_size),
          position(*at(batch.positions, row)),
          keys(position + 1 - batch.first_key) {}

    HALFBYTE_DEVICE std::int64_t slot(int of_position) const {
        return std::int64_t{load<int>(pages + of_position / page_size)} * page_size +
               of_position % page_size;
    }

    const int* pages;
    int page_size;
    int position;
    int keys;  // that the row sees
};

using Piece = std::array<float, kPiece>;

/// What a lane's registers hold in the largest block: 128 on AMD's chips, and 64 on NVIDIA's.
inline constexpr int kPiecesInFlight = kLanes / 8;

HALFBYTE_DEVICE Piece join(Float4 low, Float4 high) {
    return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
}

HALFBYTE_DEVICE Piece load_piece(const float* from) {
    return join(load<Float4>(from), load<Float4>(from + 4));
}

HALFBYTE_DEVICE void store_piece(float* to, const Piece& values) {
    store(to, Float4{values[0], values[1], values[2], values[3]});
    store(to + 4, Float4{values[4], values[5], values[6], values[7]});
}

HALFBYTE_DEVICE void add_to(Piece& sums, const Piece& values, float weight = 1) {
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        sums[i] += weight * values[i];
    }
}

HALFBYTE_DEVICE Words narrow(const Piece& values) {
    return Words{isa::pack_bf16(values[0], values[1]), isa::pack_bf16(values[2], values[3]),
                 isa::pack_bf16(values[4], values[5]), isa::pack_bf16(values[6], values[7])};
}

HALFBYTE_DEVICE Piece widen_bf16(Words pairs) {
    Piece values = {};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        values[i] = from_bf16(pairs[i / 2] >> (16 * (i % 2)));
    }
    return values;
}

/// Of float32 or BF16 rows, as are the next three.
HALFBYTE_DEVICE Piece read_piece(const Rows& rows, std::int64_t row, int head, int column) {
    const std::byte* from = at(rows, row, head, column);
    return rows.encoding == Encoding::f32 ? load_piece(reinterpret_cast<const float*>(from))
                                          : widen_bf16(load<Words>(from));
}

/// What `read_piece` would give, had these been written to such rows.
HALFBYTE_DEVICE Piece rounded_for(const Rows& rows, const Piece& values) {
    return rows.encoding == Encoding::f32 ? values : widen_bf16(narrow(values));
}

HALFBYTE_DEVICE void write_wide_piece(const Rows& rows, std::int64_t row, int head, int column,
                                      const Piece& values) {
    std::byte* to = at(rows, row, head, column);
    if (rows.encoding == Encoding::f32) {
        store_piece(reinterpret_cast<float*>(to), values);
    } else {
        store(to, narrow(values));
    }
}

HALFBYTE_DEVICE void write_value(const Rows& rows, std::int64_t row, int head, int column,
                                 float value) {
    if (rows.encoding == Encoding::f32) {
        store(at(rows, row, head, column), value);
    } else {
        store<std::uint16_t>(at(rows, row, head, column), isa::pack_bf16(value, 0));
    }
}

/// Of the pieces of `kCount` neighbouring lanes, as `magnitude_bits`.
template <int kCount>
HALFBYTE_DEVICE Word largest_magnitude(const Piece& values) {
    Word largest = 0;
#pragma unroll
    for (const float value : values) {
        largest = greater(largest, magnitude_bits(value));
    }
    return reduce_lanes<kCount>(largest, kLargest);
}

/// `to` need only be aligned to 4 bytes.
HALFBYTE_DEVICE void store_fp8(std::byte* to, const Piece& values) {
    std::array<Word, 2> codes = {};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        codes[i / 4] |= Word{to_e4m3(values[i])} << (8 * (i % 4));
    }
    store(to, codes[0]);
    store(to + 4, codes[1]);
}

/// For an MX format the whole wave must call it, with each block of 32 values in four neighbouring
/// lanes.
HALFBYTE_DEVICE void write_piece(const Rows& rows, std::int64_t row, int head, int column,
                                 Piece values, bool writes = true) {
    const Encoding encoding = rows.encoding;
    std::byte* to = at(rows, row, head, column);
    if (encoding == Encoding::f32 || encoding == Encoding::bf16) {
        if (writes) {
            write_wide_piece(rows, row, head, column, values);
        }
        return;
    }

    const Word bits = largest_magnitude<kMxBlock / kPiece>(values);
    if (!writes) {
        return;
    }
    const auto largest = std::bit_cast<float>(bits);
    int code = encoding == Encoding::mxfp8 ? mxfp8_scale_code(largest) : even_scale_code(largest);
    const float inverse = from_e8m0(254 - code);
    code = bits < kInfinityBits ? code : 0xFF;  // the scale carries a NaN to the results

    Word nibbles = 0;
    Piece rounded = {};
#pragma unroll
    for (int i = 0; i < kPiece; ++i) {
        values[i] *= inverse;
        const RoundedE2m1 fp4 = round_to_e2m1(values[i]);
        nibbles |= fp4.code << (4 * i);
        rounded[i] = (values[i] < 0 ? -fp4.magnitude : fp4.magnitude) * from_e8m0(code);
    }
    if (encoding == Encoding::mxfp4_in_bf16) {
        store(to, narrow(rounded));
        return;
    }
    if (encoding == Encoding::mxfp8) {
        store_fp8(to, values);
    } else {
        store(to, nibbles);
    }
    if (column % kMxBlock == 0) {
        store<std::uint8_t>(
            at(rows, row, 0, rows.width) + (head * rows.head_stride + column) / kMxBlock, code);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
