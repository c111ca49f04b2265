#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

/// A GPU takes a larger tile for a wide router as the rows grow. Few experts are held, as on one
/// rank of many, which keeps the case small.
OpCase wide_router_case(int rows) {
    constexpr int kHidden = 96;
    constexpr int kExperts = 256;
    constexpr int kHeld = 4;
    constexpr int kTopK = 4;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const auto matrix = [&](int outputs, int columns) {
            return make.matrix(WeightFormat::bf16, outputs, columns);
        };
        std::vector<op::Mlp> mlps(kHeld);
        for (op::Mlp& mlp : mlps) {
            mlp = {matrix(32, kHidden), matrix(32, kHidden), matrix(kHidden, 32)};
        }
        const Matrix* router = matrix(kExperts, kHidden);
        const Floats inputs = make.activations(rows, kHidden);
        const Floats bias = make.floats(1, kExperts, 0.1F);

        return [=, &backend](int first, int count) {
            const Floats input = inputs.row_range(first, count);
            const op::Route route = {.logits = backend.allocate<float>(count, kExperts),
                                     .scoring = op::Scoring::sigmoid,
                                     .bias = bias,
                                     .experts = backend.allocate<std::int32_t>(count, kTopK),
                                     .weights = backend.allocate<float>(count, kTopK)};
            backend.run(op::RouteAndFeed{{input, router, {}, route.logits},
                                         route,
                                         {.input = input,
                                          .experts = mlps,
                                          .chosen = route.experts,
                                          .weights = route.weights,
                                          .output = backend.allocate<float>(count, kHidden),
                                          .expert_sets = kExperts / kHeld}});
            return backend.download(route.weights);
        };
    };
    return {fmt::format("router of {} experts, {} rows", kExperts, rows), rows, kBf16Error, false,
            prepare};
}

}  // namespace

std::vector<OpCase> router_cases() {
    return {wide_router_case(20), wide_router_case(140)};
}

}  // namespace halfbyte
