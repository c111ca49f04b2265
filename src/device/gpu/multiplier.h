#pragma once

#include <map>
#include <set>
#include <vector>

#include "device/backend.h"
#include "device/gpu/packed_weight.h"
#include "device/gpu/tiling.h"

namespace halfbyte::gpu {

/// Launches the ops that read weights, and the norm, which lies between two products.
class Multiplier {
public:
    /// `activations` are those of MXFP4 weights: bf16, fp8 or fp4.
    Multiplier(Device& device, ActivationFormat activations, KernelChoices& choices);

    /// Does without these product kernels. Variants are numbered anew, so it forgets all choices.
    void bar(const KernelSet& kernels);

    /// How the input of a product with this matrix is held.
    Encoding input_encoding(const Matrix* matrix) const { return method_for(matrix).input; }

    /// A shape's variants, after its default. None if there is nothing to choose from.
    std::vector<Tile> tiles_for(const OpShape& shape) const;

    void run(const op::Embed& args);
    void run(const op::RmsNorm& args);
    void run(const op::PassStreams& args);
    void run(const op::Linear& args);
    void run(const op::Linears& args);
    void run(const op::HeadLinear& args);
    void run(const op::FeedForward& args);
    void run(const op::RouteAndFeed& args);

private:
    /// Products that run side by side, in a launch for each of their methods but a guest's.
    struct Table {
        void add(const Matrix* matrix, Method method, Product product = {});
        void upload(Device& device);

        /// Whether some products are in BF16, and the first is not.
        bool has_guest() const;

        std::vector<Product> products;
        const Product* on_device = nullptr;
        std::set<Method> methods;
        int outputs = 0;  // the most of any
        int inputs = 0;
        int least_outputs = kTile;
    };

    struct TableLaunch {
        Method method;
        Tiling tiling;
        bool has_guest = false;
    };

    struct MlpTables {
        Table lone_gates;  // those in another format than their up matrix
        Table hidden;
        Table down;
    };

    Method method_for(const Matrix* matrix) const;
    std::optional<Tile> tuned_tile(const OpShape& shape, int rows);
    const Table& table_for(std::span<const Matrix* const> heads);
    const MlpTables& tables_for(const op::FeedForward& args);
    std::vector<TableLaunch> launches_of(const Table& table, ProductSize size,
                                         const std::optional<Tile>& tuned) const;

    /// Where a norm writes its output once more, if the next product takes another encoding.
    Rows encoded_output(const op::RmsNorm& args) const;

    /// The input itself, or its copy in `converted`, or else one that is written to `room`.
    Rows encode(const Floats& input, const op::Converted& converted, Encoding encoding,
                Workspace room);

    /// `guests` are in BF16. Returns whether they went into the same launch.
    bool multiply_side_by_side(std::span<const op::Linear> parts,
                               std::span<const op::Linear> guests = {});
    bool reads_as_bf16(const op::Linear& args) const;
    void route(const op::RouteAndFeed& args, const UseLists& lists, Workspace room);
    void feed_forward(const op::RouteAndFeed& whole, const MlpTables& tables, bool leaves_sum);

    Device& device_;
    ActivationFormat activations_;
    KernelChoices& choices_;
    Tilings tilings_;
    std::map<std::vector<const Matrix*>, Table> head_tables_;
    std::map<std::vector<const void*>, MlpTables> mlp_tables_;  // by their matrices and biases
    ExpertResults unadded_;  // in the workspace, from a feed-forward until its norm
};

/// No encoding of a product's input is longer than BF16.
constexpr std::int64_t encoded_row_bytes(int width) {
    return encoded_value_bytes(Encoding::bf16, width);
}

/// The outputs that one block must have, to write them in this encoding.
constexpr int least_outputs_for(Encoding result) {
    return result == Encoding::f32 || result == Encoding::bf16 ? kTile : kMxBlock;
}

inline op::Converted converted_rows(const op::Converted& converted, int first, int count) {
    return converted.like == nullptr
               ? op::Converted{}
               : op::Converted{converted.room.row_range(first, count), converted.like};
}

}  // namespace halfbyte::gpu
