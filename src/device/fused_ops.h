#pragma once

// Ops that stand for several plain ones, cut where one kernel for them all pays. Their parts define
// what they compute, but a back end need not write what only a later part reads.

#include <array>
#include <variant>

#include "base/function_ref.h"
#include "device/ops.h"

namespace halfbyte {
namespace op {

inline constexpr int kMostParts = 4;

/// None reads another's output. One without a matrix or without rows is left out.
struct Linears {
    std::array<Linear, kMostParts> parts;
};

/// What becomes of each head of a projection's output. Every step is optional.
struct HeadSteps {
    Floats values;

    Floats weight;  // a `LayerNorm` with `bias`, and else an `RmsNorm`
    Floats bias;
    float epsilon = 0;
    Floats normed;  // where an `RmsNorm` that is the only step writes, if not in place

    int turned = 0;  // RoPE turns so many columns
    RopePairing pairing = RopePairing::halves;
    int first_turned = 0;

    Cache cache;  // takes the result, which `values` then need not
};

/// Each part has the batch's first rows. One without any is left out.
struct FinishHeads {
    Batch batch;
    Floats angles;
    std::array<HeadSteps, kMostParts> parts;
};

/// The rotation's output is some columns of the queries.
struct RotateAndSelect {
    Rotate rotate;
    SelectKeys select;
};

struct RotateAndAttend {
    Rotate rotate;
    Attend attend;
};

/// A whole MoE layer. The router has the experts' input, and so has the gate.
struct RouteAndFeed {
    Linear router;
    Route route;
    FeedForward mlps;
    Linear gate;  // optional: it writes `mlps.shared_gate`
};

/// From one sublayer to the next. Each part takes the last one's output, and the norm has no
/// addends. A sum without parts is left out, and the write with it.
struct PassStreams {
    Sum sum;
    WriteStreams write;
    ReadStreams read;
    RmsNorm norm;
};

}  // namespace op

using FusedOp = std::variant<op::Linears, op::FinishHeads, op::RotateAndSelect, op::RotateAndAttend,
                             op::RouteAndFeed, op::PassStreams>;

/// In their order.
void for_each_part(const FusedOp& call, FunctionRef<void(const AnyOp&)> visit);

}  // namespace halfbyte
