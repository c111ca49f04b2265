#pragma once

#include <array>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "device/backend.h"
#include "model/config.h"
#include "model/layout.h"

namespace halfbyte {

/// A shape that a model runs, with all that it takes to run it alone.
struct ModelShape {
    struct Side {
        int outputs = 0;
        Encoding result = Encoding::f32;
    };

    struct Routing {
        int top_k = 1;
        int groups = 1;
        int top_groups = 1;
        op::Scoring scoring = op::Scoring::softmax;
    };

    OpShape shape;
    std::vector<Side> sides;  // of a GPU's linear op: the matrices that it multiplies side by side
    Routing routing;          // of a router

    // Gate, up and down, where a feed-forward has them.
    std::vector<MatrixShape> routed;
    std::vector<MatrixShape> shared;

    /// In a step with the rows of each bucket. 0 where it never gets so many rows at once.
    std::array<int, kRowBuckets.size()> calls = {};

    /// Of one call at each bucket, roughly: its time, in the bytes that could be read meanwhile.
    std::array<double, kRowBuckets.size()> cost = {};

    double share = 0;  // of a step's time, roughly

    /// Of the last bucket at which it has calls.
    int most_rows() const;
};

struct ModelShapes {
    std::vector<ModelShape> shapes;  // the greatest share first
    std::size_t step_bytes = 0;      // that the products of a one-row step read
};

/// From a dry run at every bucket. Shapes that `device` can run in only one way are left out.
ModelShapes find_shapes(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
                        bool with_mtp, const Layout& layout = {});

/// Those of a server that drafts with the MTP layer, if there is one, and of one that does not.
ModelShapes find_all_shapes(const ModelConfig& config, const Checkpoint& checkpoint,
                            Backend& device, const Layout& layout = {});

}  // namespace halfbyte
