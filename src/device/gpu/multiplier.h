#pragma once

#include <map>
#include <set>
#include <vector>

#include "device/backend.h"
#include "device/gpu/packed_weight.h"
#include "device/gpu/tiling.h"

namespace halfbyte::gpu {

/// Launches the ops that multiply by weights.
class Multiplier {
public:
    /// `activations` are those of MXFP4 weights: bf16, fp8 or fp4.
    Multiplier(Device& device, ActivationFormat activations)
        : device_(device), activations_(activations) {}

    /// How the input of a product with this matrix is held.
    Encoding input_encoding(const Matrix* matrix) const { return method_for(matrix).input; }

    void run(const op::Linear& args, int tiling);
    void run(const op::HeadLinear& args, int tiling);
    void run(const op::FeedForward& args, int tiling);

private:
    struct Method {
        Reader reader = Reader::none;
        Encoding input = Encoding::bf16;

        auto operator<=>(const Method&) const = default;
    };

    /// Products that run side by side, in a launch for each of their methods.
    struct Table {
        void add(const Matrix* matrix, Method method, Product product = {});
        void upload(Device& device);

        std::vector<Product> products;
        const Product* on_device = nullptr;
        std::set<Method> methods;
        int outputs = 0;  // the most of any
        int inputs = 0;
    };

    struct MlpTables {
        Table lone_gates;  // those in another format than their up matrix
        Table hidden;
        Table down;
    };

    Method method_for(const Matrix* matrix) const;
    const Table& table_for(std::span<const Matrix* const> heads);
    const MlpTables& tables_for(const op::FeedForward& args);

    /// Finds the rows in `converted`, or else writes them to `room`.
    Rows encode(const Floats& input, const op::Converted& converted, Encoding encoding,
                std::byte* room);

    void feed_forward(const op::FeedForward& args, const MlpTables& tables, int tiling);

    Device& device_;
    ActivationFormat activations_;
    std::map<std::vector<const Matrix*>, Table> head_tables_;
    std::map<std::vector<const Matrix*>, MlpTables> mlp_tables_;
};

}  // namespace halfbyte::gpu
