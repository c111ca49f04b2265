#pragma once

// The inner loops, compiled once for each instruction set. Sizes are multiples of 32 unless said
// otherwise. What a kernel computes for a row or a head never depends on what comes with it.

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/stored_matrix.h"
#include "device/cache.h"
#include "device/host/logit_math.h"

namespace halfbyte {

/// Products walk their inputs in blocks of this many columns.
inline constexpr int kBlock = 32;

inline constexpr int kMaxTileRows = 64;

/// The largest tile of `Kernels::dots`, which fills AVX2's registers.
inline constexpr int kDotsTileRows = 4;
inline constexpr int kDotsTileOutputs = 3;

/// Scattered vectors that are needed next. A product loads a few lines of them with each block of
/// columns, since a core that asks for many at once stalls until they have come.
struct Lookahead {
    const std::byte* const* next = nullptr;
    const std::byte* const* end = nullptr;
    int vector_bytes = 0;
    int lines_per_block = 0;
    int loaded_bytes = 0;  // of the next
};

/// `Kernels::panel_width` rows of a weight, interleaved so that a vector holds one lane for each.
struct Panel {
    const std::byte* data = nullptr;
    int columns = 0;
    int scale_columns = 0;
    float tensor_scale = 1;
    int prefetch_bytes = 0;
    Lookahead* lookahead = nullptr;  // optional, for BF16
};

/// Multiplies one weight format. Activations come in tiles of a few rows, laid out block by block.
struct ProductKernel {
    int tile_rows = 0;
    int row_step = 1;  // a large tile is fastest with a multiple of this
    int block_bytes = 0;

    /// Converts one row of activations, writing its blocks `stride` bytes apart.
    void (*prepare)(const float* row, int columns, std::byte* blocks, std::size_t stride) = nullptr;

    /// Moves `bytes` of converted blocks to where they lie another distance apart.
    void (*copy)(const std::byte* from, std::size_t from_stride, std::size_t bytes, std::byte* to,
                 std::size_t to_stride) = nullptr;

    /// Writes `rows` rows of `panel_width` products, `stride` floats apart.
    void (*multiply)(const Panel& panel, const std::byte* tile, int rows, float* out,
                     std::ptrdiff_t stride) = nullptr;

    bool pairs_columns = false;  // FP8 only: a lane holds two neighbours, as it does for BF16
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

/// Consecutive tokens of one head, as some columns of its state take them in.
struct StripTokens {
    int count = 0;
    int key_width = 0;
    int value_width = 0;  // of the whole head
    bool factor_for_each_key = false;

    const float* queries = nullptr;
    const float* keys = nullptr;
    const float* values = nullptr;
    const float* factors = nullptr;
    const float* strengths = nullptr;

    Rows output;  // for the last of the tokens
};

/// The steps of `op::DeltaRule` and `op::Gate`. Those that take `tokens` work in place.
struct RecurrenceKernels {
    /// A head's state is cut into strips of so many value columns, each [key][column].
    int strip_width = 0;

    void (*apply_gates)(const float* input, const float* gates, bool silu, int size,
                        float* output) = nullptr;

    /// Each of `count` tokens becomes the SiLU of the convolution that starts with it.
    void (*convolve)(float* tokens, int count, int width, Rows taps) = nullptr;

    void (*set_lengths)(float* tokens, int count, int width, float length, float epsilon) = nullptr;

    /// From decays that include their bias.
    void (*decay_factors)(float* values, int size, float rate, float floor) = nullptr;

    void (*sigmoids)(float* values, int size) = nullptr;

    /// `to` may be `from`. It prefetches the strip that follows `from`.
    void (*advance_strip)(const StripTokens& tokens, const float* from, float* to) = nullptr;
};

/// What `Pool` takes of one token. The first two are in BF16.
struct PooledToken {
    const std::byte* values = nullptr;
    const std::byte* gates = nullptr;
    const float* bias = nullptr;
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

    /// gates = `op::Swiglu` of the gates and the ups, for a multiple of `panel_width` values.
    void (*swiglu)(float* gates, const float* ups, int size, float limit, float steepness,
                   float offset) = nullptr;

    /// sums[row] += weights[row][term] * values[term], term by term.
    void (*add_weighted)(Rows weights, Rows values, int width, Rows sums) = nullptr;

    /// out = first * first_weight + second * second_weight
    void (*blend)(const float* first, float first_weight, const float* second, float second_weight,
                  int size, float* out) = nullptr;

    /// A vector of the FP8 cache, as BF16.
    void (*widen_cached)(const std::byte* stored, int size, std::byte* halves) = nullptr;

    /// Makes `panel_width` BF16 vectors the outputs of a panel, and prefetches as many more.
    void (*pack_keys)(const std::byte* const* keys, const std::byte* const* next_keys, int width,
                      std::byte* panel) = nullptr;

    /// Makes `count` BF16 vectors the columns of panels that lie `stride` bytes apart, and whose
    /// outputs are their values from `first` to `end`.
    void (*pack_values)(const std::byte* const* keys, int count, int first, int end,
                        std::byte* panels, std::size_t stride) = nullptr;

    /// Turns any number of scores into exp(scale * score - largest), and zeros up to `padded`.
    SoftmaxPart (*exponentiate)(float* scores, int count, int padded, float scale) = nullptr;

    /// out[key] = sum of weights[head] * max(0, scores[head][key]), for `panel_width` keys.
    void (*sum_rectified)(const float* scores, int heads, const float* weights,
                          float* out) = nullptr;

    /// to[j] = sum of weights[i][j] * from[i], for up to `kMostStreams` rows j. `to` may be among
    /// `from`.
    void (*mix)(const float* const* from, int count, const float* weights, int size,
                Rows to) = nullptr;

    /// out[i][j] = left[i] . right[j], for at most one tile.
    void (*dots)(Rows left, Rows right, int size, Rows out) = nullptr;

    float (*sum_of_squares)(const float* values, int size) = nullptr;

    /// In each column, the tokens' values weighted by the softmax of their gates plus their bias.
    void (*pool)(const PooledToken* tokens, int count, int size, float* out) = nullptr;

    LogitMath logits;
    RecurrenceKernels recurrence;
};

/// Those that this CPU can run, fastest first.
std::vector<const Kernels*> usable_kernels();

/// By name, or the fastest for "auto". Fails if this CPU cannot run them.
const Kernels& find_kernels(std::string_view name);

}  // namespace halfbyte
