#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "toolkit/selftest/case_device.h"
#include "toolkit/selftest/timed_inputs.h"

namespace halfbyte {

/// An op that has its inputs on a device.
struct PreparedOp {
    std::function<void()> enqueue;                  // uploads and downloads nothing
    std::function<std::vector<float>(int)> result;  // of one of its rows, counted from 0
};

/// An op that takes much of a step's time, at a size that is worth timing.
struct TimedCase {
    std::string name;
    std::string op;
    int rows = 0;
    Json shape;            // what another library needs to run the same
    double tolerance = 0;  // as an `OpCase`'s
    int context_length = 1;

    /// For the rows with these numbers, which rise. Calls share no weights, cache or other memory.
    std::function<PreparedOp(CaseDevice&, std::span<const int> rows)> prepare;
};

// Each name is `label` and then the rows.

TimedCase timed_linear(const std::string& label, int rows, const MatrixShape& weights);

/// In MXFP4, with one shared expert of the same size.
struct MoeSizes {
    int hidden = 0;
    int expert_width = 0;
    int experts = 0;
    int top_k = 0;
};
TimedCase timed_moe(const std::string& label, int rows, const MoeSizes& sizes);

/// Over an FP8 latent and BF16 RoPE keys.
struct AttentionSizes {
    int heads = 0;
    int latent_width = 0;
    int rope_width = 0;
    int selected = 0;
};
TimedCase timed_attention(const std::string& label, const Sequences& sequences,
                          const AttentionSizes& sizes);

/// Scores FP8 keys, and selects the best.
struct IndexerSizes {
    int heads = 0;
    int width = 0;
    int top_k = 0;
};
TimedCase timed_indexer(const std::string& label, const Sequences& sequences,
                        const IndexerSizes& sizes);

TimedCase timed_sampler(const std::string& label, int rows, int vocab);

/// One rank's kernel for an all-reduce with its norm. What it sends stays in the same device, so no
/// link is crossed.
TimedCase timed_exchange(const std::string& label, int rows, int hidden);

// The hot ops as one of eight ranks meets them in GLM-5.2: in steps with few rows, in one chunk of
// a prompt, and every one at the same number of rows.
inline constexpr int kMostTimedRows = 16'384;
std::vector<TimedCase> glm_decode_cases();
std::vector<TimedCase> glm_prefill_cases();
std::vector<TimedCase> glm_cases_with_rows(int rows);

}  // namespace halfbyte
