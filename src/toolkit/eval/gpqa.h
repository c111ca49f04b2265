#pragma once

#include "toolkit/eval/task.h"

namespace halfbyte::eval {

inline constexpr double kGpqaChance = 0.25;  // one option in four

struct GpqaOptions {
    std::string data;
    std::optional<int> limit;
    int repeats = 4;
};

/// Zero-shot multiple choice, with the options in a new order for each repeat.
Task gpqa_task(const GpqaOptions& options, std::uint64_t seed);

}  // namespace halfbyte::eval
