#pragma once

// The kernels of recurrent layers.

#include "device/gpu/arguments/common.h"

#define HALFBYTE_RECURRENCE_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(gate, GateHeads, gate_heads)                                  \
    ALL(prepare_tokens, DeltaTokens, prepare_tokens)                  \
    ALL(delta_rule_narrow, DeltaTokens, delta_rule<kNarrowBlock>)     \
    ALL(delta_rule_wide, DeltaTokens, delta_rule<kWideBlock>)

namespace halfbyte::gpu {

/// So many neighbouring lanes share a vector, a piece each. AMD's add up their sums without a trip
/// through shared memory.
inline constexpr int kVectorLanes = 16;

struct GateHeads {
    Rows input;
    Rows gates;
    Rows output;
    const float* weight = nullptr;
    float epsilon = 0;
    op::GateFunction function = op::GateFunction::sigmoid;
    int rows = 0;
    int heads = 0;
    int width = 0;
};

inline constexpr int kMostTaps = 4;
inline constexpr int kMostRecurrentWidth = kVectorLanes * kPiece;

/// The vectors that a value head has for each token.
enum TokenPart { kQueryPart, kKeyPart, kValuePart, kDecayPart, kTokenParts };

inline constexpr int kPreparedFloats = kTokenParts * kMostRecurrentWidth;
inline constexpr int kStageTokens = 8;

/// How a block shares out the value columns of a state. Both give the same bits.
struct StateBlock {
    int threads = 0;
    int lane_columns = 0;

    constexpr int columns() const { return threads / kVectorLanes * lane_columns; }
};

inline constexpr StateBlock kNarrowBlock = {128, 1};
inline constexpr StateBlock kWideBlock = {256, 4};

/// One of a token's inputs, which is in `rows` from a run's first row, and before that in `recent`.
struct TokenInput {
    Rows rows;
    int width = 0;         // of a head
    int group = 1;         // of the value heads that share one
    int first_recent = 0;  // column
    const float* taps = nullptr;
    int tap_stride = 0;
};

/// For `heads` value heads from `first_head`.
struct DeltaTokens {
    Ints positions;
    Tensor<op::Run> runs;

    std::array<TokenInput, kTokenParts> inputs;
    TokenInput strengths;
    int taps = 0;
    const float* decay_bias = nullptr;
    const float* log_rates = nullptr;
    float floor = 0;

    Floats matrices;  // each [head][value][key]
    Floats recent;
    Rows output;

    /// [head][slot]. Each row has a slot, and then each run has `most_behind` for earlier tokens.
    /// A stage of room follows the last head's.
    float* prepared = nullptr;
    int slots = 0;
    int most_behind = 0;
    int first_head = 0;
    int heads = 0;
};

}  // namespace halfbyte::gpu
