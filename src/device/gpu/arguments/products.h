#pragma once

// The kernels that read weights.

#include "device/fused_ops.h"
#include "device/gpu/arguments/amd_products.h"
#include "device/gpu/arguments/experts.h"
#include "device/gpu/arguments/nvidia_products.h"

#define HALFBYTE_PRODUCTS_KERNELS(ALL, AMD, GFX950, GFX942, NVIDIA) \
    ALL(embed, EmbedRows, embed)                                    \
    HALFBYTE_AMD_PRODUCTS(AMD, GFX950, GFX942)                      \
    HALFBYTE_NVIDIA_PRODUCTS(NVIDIA)

namespace halfbyte::gpu {

enum class Gating {
    none,
    fused,  // `weight` is the gate, and the result is `op::Swiglu` of it and `up`
    stored  // `weight` is the up matrix, and the gate's results are in memory
};

struct Product {
    Weight weight;
    Weight up;
    Gating gating = Gating::none;
    Reader reader = Reader::none;
    Encoding result = Encoding::f32;  // if it is gated: what its down matrix takes

    // Optional.
    const float* bias = nullptr;
    const float* up_bias = nullptr;
};

/// One of the linear layers that share a launch and an input.
struct Side {
    Weight weight;
    Rows output;
    const float* bias = nullptr;
    int first_block = 0;
    bool is_guest = false;
};

/// The grid is (outputs, rows or groups, heads).
struct Multiply {
    Rows input;
    int rows = 0;
    int side_count = 1;
    std::array<Side, op::kMostParts> sides;

    // For each head or expert, in place of the one side's weight. Those with another reader are
    // left to another launch.
    const Product* products = nullptr;

    // With groups, the output has a row for each use.
    const UseGroup* groups = nullptr;
    const int* uses = nullptr;
    int uses_of_input = 1;
    int blocks_of_group = 1;
    Rows gates;
    int group_count = 0;
    op::Swiglu swiglu;

    Rows guest_input;  // with it, a kernel that takes a guest also takes the products in BF16
};

/// The last block to finish some rows chooses their experts.
struct MultiplyAndRoute {
    Multiply product;
    RouteRows route;
    int* arrivals = nullptr;  // for each tile of rows
};

struct EmbedRows {
    Weight table;
    Reader reader = Reader::none;
    Ints tokens;
    Rows output;
    TokenId first_token = 0;
    float scale = 1;
};

}  // namespace halfbyte::gpu
