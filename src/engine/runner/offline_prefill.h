#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "engine/runner/sizing.h"

namespace halfbyte {

/// Plans the reading of prompts with no scheduler, for tools that need every row of them.
struct OfflinePrefill {
    std::vector<std::span<const TokenId>> prompts;
    int max_running = 1;  // prompts in one step

    /// `options`, with just the room that these steps need.
    SizingOptions sizing(const ModelConfig& config, SizingOptions options) const;

    /// The rows come in the order of the prompts' tokens, and `first_row` counts the earlier ones.
    void for_each_step(const Capacity& capacity,
                       FunctionRef<void(const StepPlan& plan, int first_row)> run) const;
};

}  // namespace halfbyte
