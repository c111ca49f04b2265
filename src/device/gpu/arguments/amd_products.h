#pragma once

// The products of AMD's chips, and the layout of their weights.
//
// A tile is cut along K into steps, which the matrix instruction takes in rising order. A step is a
// run for each of 64 lanes: run 16g + r is quarter g of row r. The runs' first 16 bytes lie
// together, then their next 16, so a wave copies one stretch of memory with each load.
//
// A word holds the scales of the same run in as many neighbouring tiles as fit. The words are
// [those tiles][step][run]. Where a row has one scale in a step, only the first 16 runs have words.

#include "device/gpu/arguments/weight.h"

// A block's rows, outputs and columns of a stage; its stages; and how its waves divide the rows and
// the outputs. For example, gemm_bf16_256x256x64_s2.
#define HALFBYTE_AMD_GEMM(X, reader, rows, outputs, depth, stages, row_waves, output_waves) \
    X(gemm_##reader##_##rows##x##outputs##x##depth##_s##stages, Multiply,                   \
      (gemm::multiply<gemm::Shape{Reader::reader, rows, outputs, depth, stages, row_waves,  \
                                  output_waves}>))

// Also takes a guest. The last arguments are that one's parts, columns of a stage, and stages.
#define HALFBYTE_AMD_HOST(X, reader, rows, outputs, depth, stages, row_waves, output_waves, ...) \
    X(gemm_##reader##_##rows##x##outputs##x##depth##_s##stages##_guest, Multiply,                \
      (gemm::multiply_with_guest<gemm::Shape{Reader::reader, rows, outputs, depth, stages,       \
                                             row_waves, output_waves},                           \
                                 __VA_ARGS__>))

// A wave routes one row at a time, so these have eight.
#define HALFBYTE_AMD_ROUTER(X, rows, outputs, depth, stages, row_waves, output_waves)           \
    X(router_bf16_##rows##x##outputs##x##depth##_s##stages, MultiplyAndRoute,                   \
      (Router<gemm::multiply<gemm::Shape{Reader::bf16, rows, outputs, depth, stages, row_waves, \
                                         output_waves, 8}>>::run))

// These fit in gfx942's 64 KiB. No two waves unpack the same weights.
#define HALFBYTE_AMD_COMMON_PRODUCTS(X)                \
    HALFBYTE_AMD_GEMM(X, bf16, 128, 128, 64, 2, 2, 2)  \
    HALFBYTE_AMD_GEMM(X, fp8, 16, 64, 128, 4, 1, 4)    \
    HALFBYTE_AMD_GEMM(X, fp8, 64, 64, 128, 2, 1, 4)    \
    HALFBYTE_AMD_GEMM(X, int8, 16, 64, 128, 4, 1, 4)   \
    HALFBYTE_AMD_GEMM(X, int8, 64, 64, 128, 2, 1, 4)   \
    HALFBYTE_AMD_GEMM(X, int4, 16, 64, 128, 6, 1, 4)   \
    HALFBYTE_AMD_GEMM(X, int4, 64, 128, 128, 2, 1, 4)  \
    HALFBYTE_AMD_GEMM(X, nvfp4, 16, 64, 128, 6, 1, 4)  \
    HALFBYTE_AMD_GEMM(X, nvfp4, 64, 128, 128, 2, 1, 4) \
    HALFBYTE_AMD_GEMM(X, mxfp4, 16, 64, 128, 6, 1, 4)  \
    HALFBYTE_AMD_GEMM(X, mxfp4, 64, 128, 128, 2, 1, 4)

// The largest MXFP4 tile has a twin for guests, so that its own code stays as it is.
#define HALFBYTE_GFX950_PRODUCTS(X)                                      \
    HALFBYTE_AMD_GEMM(X, bf16, 8, 16, 512, 6, 1, 1)                      \
    HALFBYTE_AMD_GEMM(X, bf16, 8, 32, 256, 4, 1, 2)                      \
    HALFBYTE_AMD_GEMM(X, bf16, 16, 128, 128, 2, 1, 4)                    \
    HALFBYTE_AMD_GEMM(X, bf16, 32, 32, 256, 4, 2, 2)                     \
    HALFBYTE_AMD_GEMM(X, bf16, 64, 64, 128, 4, 2, 2)                     \
    HALFBYTE_AMD_GEMM(X, bf16, 256, 256, 64, 2, 4, 2)                    \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 8, 64, 512, 6, 1, 4, 1, 128, 7)   \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 16, 64, 512, 3, 1, 4, 1, 128, 3)  \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 16, 256, 128, 2, 1, 4, 2, 64, 2)  \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 32, 128, 256, 3, 1, 4, 1, 64, 3)  \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 64, 256, 128, 2, 1, 4, 2, 64, 2)  \
    HALFBYTE_AMD_GEMM(X, mxfp4_by_fp8, 128, 256, 256, 2, 2, 4)           \
    HALFBYTE_AMD_HOST(X, mxfp4_by_fp8, 128, 256, 256, 2, 2, 4, 1, 64, 2) \
    HALFBYTE_AMD_GEMM(X, mxfp4_by_fp4, 16, 64, 512, 3, 1, 4)             \
    HALFBYTE_AMD_GEMM(X, mxfp4_by_fp4, 32, 128, 256, 2, 1, 4)            \
    HALFBYTE_AMD_GEMM(X, mxfp4_by_fp4, 128, 256, 256, 3, 2, 4)           \
    HALFBYTE_AMD_HOST(X, fp8_blocks, 8, 16, 512, 8, 1, 1, 1, 512, 5)     \
    HALFBYTE_AMD_HOST(X, fp8_blocks, 16, 64, 256, 3, 1, 4, 1, 128, 3)    \
    HALFBYTE_AMD_GEMM(X, fp8_blocks, 16, 256, 128, 2, 1, 4)              \
    HALFBYTE_AMD_HOST(X, fp8_blocks, 64, 64, 256, 3, 2, 2, 1, 128, 4)    \
    HALFBYTE_AMD_HOST(X, fp8_blocks, 128, 128, 128, 3, 2, 4, 1, 64, 4)   \
    HALFBYTE_AMD_ROUTER(X, 8, 16, 512, 6, 1, 1)                          \
    HALFBYTE_AMD_ROUTER(X, 16, 32, 256, 6, 1, 2)                         \
    HALFBYTE_AMD_ROUTER(X, 64, 128, 128, 3, 2, 4)

#define HALFBYTE_GFX942_PRODUCTS(X)                  \
    HALFBYTE_AMD_GEMM(X, bf16, 8, 16, 256, 5, 1, 1)  \
    HALFBYTE_AMD_GEMM(X, bf16, 32, 32, 128, 4, 2, 2) \
    HALFBYTE_AMD_GEMM(X, bf16, 64, 64, 64, 4, 2, 2)  \
    HALFBYTE_AMD_GEMM(X, fp8, 8, 16, 256, 6, 1, 1)   \
    HALFBYTE_AMD_ROUTER(X, 8, 16, 256, 5, 1, 1)      \
    HALFBYTE_AMD_ROUTER(X, 64, 64, 64, 4, 2, 4)

#define HALFBYTE_AMD_PRODUCTS(AMD, GFX950, GFX942) \
    HALFBYTE_AMD_COMMON_PRODUCTS(AMD)              \
    HALFBYTE_GFX950_PRODUCTS(GFX950)               \
    HALFBYTE_GFX942_PRODUCTS(GFX942)

namespace halfbyte::gpu {

inline constexpr int kRuns = 64;

/// In columns.
constexpr int step_of(Reader reader) {
    return reader == Reader::bf16 ? 32 : 128;
}

/// The last is filled up with zeros.
constexpr int steps_of(const Weight& weight, Reader reader) {
    return divide_up(weight.columns, step_of(reader));
}

/// Of 16 bytes.
constexpr int run_chunks_of(Reader reader) {
    return reader == Reader::bf16 ? 1 : chunks_of(reader);
}

/// Of one tile.
constexpr int step_bytes_of(Reader reader) {
    return run_chunks_of(reader) * kRuns * static_cast<int>(sizeof(Words));
}

constexpr int tiles_in_word_of(Reader reader) {
    return reader == Reader::bf16 ? 1 : static_cast<int>(sizeof(Word)) / scale_bytes_of(reader);
}

}  // namespace halfbyte::gpu
