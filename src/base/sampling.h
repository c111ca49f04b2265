#pragma once

#include <cstdint>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

inline constexpr int kMaxTopLogprobs = 20;
inline constexpr int kMaxLogitBiases = 1024;

struct LogitBias {
    TokenId id = 0;
    float bias = 0;
};

/// How a token is picked. The stages apply in the order of the fields.
struct Sampling {
    float repetition_penalty = 1;  // on tokens of the prompt and the output
    float frequency_penalty = 0;   // on tokens of the output, for each use
    float presence_penalty = 0;    // on tokens of the output, once
    std::vector<LogitBias> logit_bias;
    float temperature = 1;  // 0 is greedy
    int top_k = 0;          // 0 keeps every token
    float top_p = 1;
    float min_p = 0;

    // The noise is a function of these two, the position and the token alone.
    std::uint64_t seed = 0;
    int choice = 0;

    int top_logprobs = 0;  // how many alternatives to report
};

}  // namespace halfbyte
