#pragma once

#include <functional>
#include <string>
#include <vector>

#include "device/backend.h"
#include "device/check/errors.h"

namespace halfbyte {

/// Runs an op on some of its rows and returns their results.
using RunRows = std::function<std::vector<float>(int first, int count)>;

struct OpCase {
    std::string name;
    int rows = 0;
    double tolerance = 0;  // on the error's RMS, relative to that of the reference's results
    bool large = false;    // needs several waves of the workspace; too slow to emulate

    /// Puts the same seeded inputs on any back end.
    std::function<RunRows(Backend&)> prepare;

    /// If larger, the tolerance for a back end that holds F16 and F32 weights in BF16.
    double narrowed_tolerance = 0;
};

/// What a back end must reserve for any of the cases.
inline constexpr OpLimits kCaseLimits = {
    .context_length = 40'000, .attended_keys = 2048, .shared_heads = 128, .head_width = 576};

/// The one list that every back end is compared with the reference on.
std::vector<OpCase> op_cases();

// Its parts. The light cases are those of sums, norms, RoPE, routing and bookkeeping.
std::vector<OpCase> product_cases();
std::vector<OpCase> light_cases();
std::vector<OpCase> fused_cases();
std::vector<OpCase> router_cases();
std::vector<OpCase> expert_cases();
std::vector<OpCase> copy_cases();
std::vector<OpCase> sampler_cases();
std::vector<OpCase> attention_cases();
std::vector<OpCase> indexer_cases();
std::vector<OpCase> recurrence_cases();
std::vector<OpCase> pooling_cases();
std::vector<OpCase> stream_cases();

class CaseInputs;
using RunAnew = std::function<std::vector<float>(Backend&, CaseInputs&, int first, int count)>;
inline constexpr int kSmallCaseRows = 6;

/// A case so small that each run makes its inputs anew.
OpCase small_case(std::string name, double tolerance, const RunAnew& run);

}  // namespace halfbyte
