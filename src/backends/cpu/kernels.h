#pragma once

// The inner loops, compiled once for each instruction set. Sizes are multiples of 32 unless said
// otherwise. What a kernel computes for a row or a head never depends on what comes with it.

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/stored_matrix.h"
#include "ops/cache.h"

namespace halfbyte {

/// Products walk their inputs in blocks of this many columns.
inline constexpr int kBlock = 32;

inline constexpr int kMaxPanelWidth = 32;
inline constexpr int kMaxTileRows = 32;

/// `Kernels::panel_width` rows of a weight, interleaved so that a vector holds one lane for each.
struct Panel {
    const std::byte* data = nullptr;
    int columns = 0;
    int scale_columns = 0;
    float tensor_scale = 1;
};

/// Multiplies one weight format. Activations come in tiles of a few rows, laid out block by block.
struct ProductKernel {
    int tile_rows = 0;
    int block_bytes = 0;

    /// Converts one row of activations, writing its blocks `stride` bytes apart.
    void (*prepare)(const float* row, int columns, std::byte* blocks, std::size_t stride) = nullptr;

    /// Writes `rows` rows of `panel_width` products.
    void (*multiply)(const Panel& panel, const std::byte* tile, int rows, float* out) = nullptr;
};

/// Rows of floats, `stride` floats apart.
struct Rows {
    float* data = nullptr;
    int count = 0;
    std::ptrdiff_t stride = 0;
};

struct SoftmaxPart {
    float largest = 0;
    float total = 0;
};

struct Kernels {
    const char* name = nullptr;
    const char* summary = nullptr;
    int panel_width = 0;

    const ProductKernel& (*product)(WeightFormat format) = nullptr;

    void (*rms_norm)(const float* input, const float* weight, float epsilon, int size,
                     float* output) = nullptr;

    /// sum += weight * values, for a multiple of `panel_width` values.
    void (*add_scaled)(float* sum, float weight, const float* values, int size) = nullptr;

    /// gates = silu(gates) * ups, for a multiple of `panel_width` values.
    void (*swiglu)(float* gates, const float* ups, int size) = nullptr;

    /// Of any number of values; NaN if one is not finite.
    float (*log_sum_exp)(const float* values, int size) = nullptr;

    void (*decode_cached)(CacheFormat format, const std::byte* stored, int size,
                          float* values) = nullptr;

    /// scores[query][key]. It reads keys and writes scores up to the next multiple of four.
    void (*dot_keys)(Rows queries, Rows keys, int width, Rows scores) = nullptr;

    /// Turns any number of scores into exp(scale * score - largest), overwriting up to the next
    /// multiple of 32.
    SoftmaxPart (*exponentiate)(float* scores, int count, float scale) = nullptr;

    /// sums[head] += weights[head][key] * values[key], key by key.
    void (*add_weighted)(Rows weights, Rows values, int width, Rows sums) = nullptr;

    /// out[key] = sum of weights[head] * max(0, scores[head][key]), for 32 keys.
    void (*sum_rectified)(Rows scores, const float* weights, float* out) = nullptr;
};

/// Those that this CPU can run, fastest first.
std::vector<const Kernels*> usable_kernels();

/// By name, or the fastest for "auto". Fails if this CPU cannot run them.
const Kernels& find_kernels(std::string_view name);

}  // namespace halfbyte
