#pragma once

// MoE around its two products. A use is one of a row's experts: row * uses of a row + place. The
// shared expert is the last expert, and each row's last use.

#include "device/gpu/arguments/common.h"

namespace halfbyte::gpu {

inline constexpr int kMostExperts = 1024;

struct Choices {
    Ints chosen;
    int first_expert = 0;  // of those that this rank holds
    int experts = 0;
    int uses_of_row = 0;
};

/// Some neighbours in an expert's list of uses.
struct UseGroup {
    int expert = 0;
    int first = 0;
    int count = 0;
};

/// Each expert's list has room for every row, so a use finds its place with no sorting. The order
/// within a list varies, but changes no row's result.
struct UseLists {
    Choices choices;
    int* uses = nullptr;  // [expert][row]
    int* counts =
        nullptr;  // of each expert and then of the finished blocks; zeros between launches
    UseGroup* groups = nullptr;
    int group_size = 0;
    int most_groups = 0;  // those that are not needed are left empty
};

struct RouteRows {
    op::Route op;
    UseLists lists;  // optional
};

/// Optional, wherever it is an argument.
struct ExpertResults {
    Choices choices;
    Floats weights;
    Rows results;  // in BF16, a row for each use
    Floats shared_gate;
};

}  // namespace halfbyte::gpu
