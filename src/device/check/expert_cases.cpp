// MoE layers as each family has them: their scores, tables, biases, clamps and gates.

#include <algorithm>
#include <array>
#include <optional>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

struct RouterKind {
    op::Scoring scoring = op::Scoring::softmax;
    int experts = 0;
    int top_k = 0;
    bool has_bias = false;
    bool has_table = false;
};

/// With room for its logits and its results.
op::Route make_route(Backend& backend, CaseInputs& make, const RouterKind& kind, int rows) {
    op::Route route = {.logits = backend.allocate<float>(rows, kind.experts),
                       .scoring = kind.scoring,
                       .bias = kind.has_bias ? make.floats(1, kind.experts, 0.2F) : Floats{},
                       .scale = 1.5F,
                       .experts = backend.allocate<std::int32_t>(rows, kind.top_k),
                       .weights = backend.allocate<float>(rows, kind.top_k)};
    if (kind.has_table) {
        constexpr int kTokens = 7;
        std::vector<std::int32_t> table;
        for (int token = 0; token < kTokens; ++token) {
            std::ranges::copy(make.choose(kind.top_k, kind.experts), std::back_inserter(table));
        }
        std::vector<std::int32_t> tokens(rows);
        std::ranges::generate(tokens, [&] { return make.choose(1, kTokens).front(); });
        route.table = backend.constant(table, kind.top_k);
        route.tokens = backend.constant(tokens, 1);
    }
    return route;
}

template <class... Tensors>
void keep_rows(int first, int count, Tensors&... tensors) {
    ((tensors = tensors ? tensors.row_range(first, count) : tensors), ...);
}

OpCase scoring_case(const std::string& name, RouterKind kind, float spread) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        op::Route args = make_route(backend, make, kind, kSmallCaseRows);
        args.logits = make.floats(kSmallCaseRows, kind.experts, spread);
        keep_rows(first, count, args.logits, args.experts, args.weights, args.tokens);
        backend.run(args);

        // By its logarithm, the least weight counts as much as the largest.
        std::vector<float> results = backend.download(args.weights);
        std::ranges::transform(results, backend.download(args.experts), results.begin(),
                               [&](float weight, int expert) {
                                   return std::log(weight) -
                                          static_cast<float>(expert) / kind.experts;
                               });
        return results;
    };
    return small_case(fmt::format("route among {} experts by {}", kind.experts, name), 1e-6, run);
}

struct LayerKind {
    RouterKind router;
    int rows = 3;
    int hidden = 64;
    int width = 32;
    std::array<WeightFormat, 3> formats = {mxfp4, mxfp4, mxfp4};  // gate, up and down
    std::optional<WeightFormat> shared;
    std::optional<WeightFormat> shared_gate;
    bool has_biases = false;  // in the router's product and the experts'
    op::Swiglu swiglu;
};

/// To keep a case small, its experts share a few matrices. Each has biases of its own.
std::vector<op::Mlp> make_mlps(CaseInputs& make, const LayerKind& kind) {
    constexpr int kDistinct = 3;
    const auto matrices = [&](const std::array<WeightFormat, 3>& formats) {
        return op::Mlp{make.matrix(formats[0], kind.width, kind.hidden),
                       make.matrix(formats[1], kind.width, kind.hidden),
                       make.matrix(formats[2], kind.hidden, kind.width)};
    };
    std::vector<op::Mlp> mlps(kind.router.experts);
    for (std::size_t i = 0; i < mlps.size(); ++i) {
        mlps[i] = i < kDistinct ? matrices(kind.formats) : mlps[i % kDistinct];
    }
    if (kind.shared) {
        mlps.push_back(matrices({*kind.shared, *kind.shared, *kind.shared}));
    }
    for (std::size_t i = 0; i < mlps.size() && kind.has_biases; ++i) {
        mlps[i].gate_bias = make.floats(1, kind.width, 0.5F);
        mlps[i].up_bias = make.floats(1, kind.width, 0.5F);
        mlps[i].down_bias = make.floats(1, kind.hidden, 0.2F);
    }
    return mlps;
}

OpCase layer_case(const std::string& name, const LayerKind& kind) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const int experts = kind.router.experts;
        const std::vector<op::Mlp> mlps = make_mlps(make, kind);
        const Floats input = make.activations(kind.rows, kind.hidden);
        const op::Route route = make_route(backend, make, kind.router, kind.rows);
        op::RouteAndFeed all = {
            .router = {input, make.matrix(bf16, experts, kind.hidden),
                       kind.has_biases ? make.floats(1, experts) : Floats{}, route.logits},
            .route = route,
            .mlps = {.input = input,
                     .chosen = route.experts,
                     .weights = route.weights,
                     .output = backend.allocate<float>(kind.rows, kind.hidden),
                     .swiglu = kind.swiglu}};
        if (kind.shared_gate) {
            all.mlps.shared_gate = backend.allocate<float>(kind.rows);
            all.gate = {
                input, make.matrix(*kind.shared_gate, 1, kind.hidden), {}, all.mlps.shared_gate};
        }

        return [=, &backend](int first, int count) {
            op::RouteAndFeed args = all;
            args.mlps.experts = std::span(mlps).first(experts);
            args.mlps.shared = kind.shared ? &mlps.back() : nullptr;
            keep_rows(first, count, args.router.input, args.router.output, args.gate.input,
                      args.gate.output);
            keep_rows(first, count, args.route.logits, args.route.experts, args.route.weights,
                      args.route.tokens);
            keep_rows(first, count, args.mlps.input, args.mlps.chosen, args.mlps.weights,
                      args.mlps.output, args.mlps.shared_gate);
            backend.run(args);
            return backend.download(args.mlps.output);
        };
    };
    const WeightFormat narrowest = std::ranges::max(kind.formats);
    return {fmt::format("experts {}, {} {}x{}", name, name_of(narrowest), kind.width, kind.hidden),
            kind.rows, 3 * product_error(narrowest), false, prepare};
}

}  // namespace

std::vector<OpCase> expert_cases() {
    using enum op::Scoring;

    // So low that they clamp many of these small values.
    constexpr op::Swiglu kClamped = {.limit = 0.3F};
    constexpr op::Swiglu kShifted = {.limit = 0.5F, .steepness = 1.702F, .offset = 1};
    constexpr RouterKind kOneOfTwo = {softmax, 2, 1};
    return {
        scoring_case("biased roots of softplus", {root_of_softplus, 384, 6, true}, 3),
        scoring_case("a table",
                     {.scoring = root_of_softplus, .experts = 256, .top_k = 6, .has_table = true},
                     30),
        scoring_case("plain sigmoids", {sigmoid, 40, 3}, 3),
        scoring_case("a biased softmax", {softmax, 512, 10, true}, 6),

        layer_case("with biases", {.router = {softmax, 5, 2},
                                   .rows = 9,
                                   .hidden = 96,
                                   .has_biases = true,
                                   .swiglu = kShifted}),
        layer_case("with biases and a lone gate", {.router = {softmax, 3, 2},
                                                   .formats = {bf16, fp8, bf16},
                                                   .shared = bf16,
                                                   .has_biases = true,
                                                   .swiglu = kShifted}),
        layer_case("of a true hidden size",
                   {.router = kOneOfTwo, .rows = 1, .hidden = 2880, .has_biases = true}),
        layer_case(
            "of a true width",
            {.router = kOneOfTwo, .rows = 1, .hidden = 32, .width = 1440, .has_biases = true}),
        layer_case(
            "by a table",
            {.router = {.scoring = root_of_softplus, .experts = 8, .top_k = 6, .has_table = true},
             .rows = 5,
             .shared = fp8,
             .swiglu = kClamped}),
        layer_case("and a gated one", {.router = {softmax, 512, 10},
                                       .rows = 2,
                                       .width = 64,
                                       .formats = {fp8, fp8, fp8},
                                       .shared = fp8,
                                       .shared_gate = bf16}),
        layer_case("and a gated one, of many rows", {.router = {softmax, 4, 1},
                                                     .rows = 19,
                                                     .formats = {bf16, bf16, bf16},
                                                     .shared = bf16,
                                                     .shared_gate = bf16}),
        layer_case("and one with a quantized gate", {.router = kOneOfTwo,
                                                     .formats = {bf16, bf16, bf16},
                                                     .shared = bf16,
                                                     .shared_gate = fp8}),
    };
}

}  // namespace halfbyte
