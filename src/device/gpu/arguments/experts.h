#pragma once

// The kernels around the two products of MoE.

#include "device/gpu/arguments/products.h"

#define HALFBYTE_EXPERT_KERNELS(X)    \
    X(route, op::Route, route)        \
    X(sort_uses, SortUses, sort_uses) \
    X(add_experts, AddExperts, add_experts)

namespace halfbyte::gpu {

inline constexpr int kMostExperts = 1024;

/// A shared expert is the last expert, and each row's last use.
struct SortUses {
    Ints chosen;
    int first_expert = 0;
    int experts = 0;
    int uses_of_row = 0;
    int group_size = 0;
    int most_groups = 0;
    UseGroup* groups = nullptr;
    int* uses = nullptr;
};

struct AddExperts {
    SortUses sorted;
    Floats weights;
    Rows results;  // BF16
    Floats output;
};

}  // namespace halfbyte::gpu
