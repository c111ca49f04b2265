// The fused ops, on tensors in the back end's own format.

#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

Floats angles_at(Backend& backend, CaseInputs& make, const Batch& batch, int width) {
    const Floats angles = backend.allocate<float>(batch.rows(), width);
    backend.run(op::RopeAngles{batch.positions, make.floats(1, width / 2), 1, angles});
    return angles;
}

/// Three share an input, and one of those differs in its format.
OpCase linears_case(WeightFormat format) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const auto input = [&] {
            return make.activations(kSmallCaseRows, 160).row_range(first, count);
        };
        const auto linear = [&](const Floats& from, WeightFormat own, const Floats& to) {
            return op::Linear{from, make.matrix(own, to.width, 160), {}, to};
        };
        const Floats shared = input();
        const op::Linears args = {{linear(shared, format, backend.allocate_activations(count, 72)),
                                   linear(shared, fp8, backend.allocate_activations(count, 32)),
                                   linear(shared, format, backend.allocate<float>(count, 7)),
                                   linear(input(), format, backend.allocate<float>(count, 16))}};
        backend.run(args);
        return side_by_side(backend, {args.parts[0].output, args.parts[1].output,
                                      args.parts[2].output, args.parts[3].output});
    };
    return small_case(fmt::format("linears {} side by side", name_of(format)), kInt8Error, run);
}

/// A small matrix in BF16 lies between two quantized ones.
OpCase guest_linears_case(WeightFormat format, int rows, int columns) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const std::array matrices = {make.matrix(format, 24, columns),
                                     make.matrix(bf16, 20, columns),
                                     make.matrix(format, 8, columns)};
        const Floats inputs = make.activations(rows, columns);
        return [=, &backend](int first, int count) {
            op::Linears args;
            for (std::size_t i = 0; i < matrices.size(); ++i) {
                args.parts[i] = {inputs.row_range(first, count),
                                 matrices[i],
                                 {},
                                 backend.allocate<float>(count, matrices[i]->rows)};
            }
            backend.run(args);
            return side_by_side(backend,
                                {args.parts[0].output, args.parts[1].output, args.parts[2].output});
        };
    };
    return {fmt::format("linears {} beside BF16, {} rows", name_of(format), rows), rows, kInt8Error,
            false, prepare};
}

/// Each head's product writes what the next product reads.
OpCase handed_on_case(WeightFormat format) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const std::array heads = {make.matrix(bf16, 64, 32), make.matrix(bf16, 64, 32)};
        const Matrix* next = make.matrix(format, 24, 128);
        const Floats input = make.activations(kSmallCaseRows, 64).row_range(first, count);
        Floats between = backend.allocate_activations(count, 128);
        between.format = backend.input_format(next);
        const Floats output = backend.allocate_activations(count, 24);
        backend.run(op::HeadLinear{input.split_heads(2), heads, between.split_heads(2)});
        backend.run(op::Linear{between, next, {}, output});
        return backend.download(output);
    };
    // BF16 on the way tips a few values over to the next MX code.
    return small_case(fmt::format("head linear, then linear {}", name_of(format)),
                      format == mxfp4 ? 5 * kInt8Error : kInt8Error, run);
}

std::vector<float> finish_heads(Backend& backend, CaseInputs& make, int first, int count) {
    const Batch batch = make.batch({0, 4, 5, 9, 2, 11}).row_range(first, count);
    const auto rows = [&](int width) {
        return make.activations(kSmallCaseRows, width).row_range(first, count);
    };
    const Floats angles = angles_at(backend, make, batch, 32);
    const op::HeadSteps normed = {.values = rows(1536),
                                  .weight = make.floats(1, 1536),
                                  .epsilon = 1e-5F,
                                  .normed = backend.allocate_activations(count, 1536)};
    const op::HeadSteps turned = {
        .values = rows(3 * 64).split_heads(3), .weight = make.floats(1, 64), .turned = 32};
    const op::HeadSteps biased = {.values = rows(128),
                                  .weight = make.floats(1, 128),
                                  .bias = make.floats(1, 128),
                                  .turned = 32,
                                  .pairing = RopePairing::adjacent};
    backend.run(op::FinishHeads{batch, angles, {normed, {}, turned, biased}});
    return side_by_side(backend, {normed.normed, turned.values, biased.values});
}

/// RoPE on the last columns of wide heads, on the first quarter of heads between gates, and back.
std::vector<float> turn_part_of_heads(Backend& backend, CaseInputs& make, int first, int count) {
    const Batch batch = make.batch({0, 4, 5, 9, 2, 11}).row_range(first, count);
    const Floats angles = angles_at(backend, make, batch, 64);
    const auto rows = [&](int width) {
        return make.activations(kSmallCaseRows, width).row_range(first, count);
    };
    const Floats wide = rows(3 * 512);
    const Floats gated = rows(2 * 512);
    const Floats halves = rows(512);
    const Floats attended = rows(2 * 512);
    const auto last_columns = [&](const Floats& values, RopePairing pairing) {
        return op::HeadSteps{.values = values,
                             .weight = make.floats(1, 512),
                             .turned = 64,
                             .pairing = pairing,
                             .first_turned = 448};
    };
    backend.run(op::FinishHeads{batch,
                                angles,
                                {last_columns(wide.split_heads(3), RopePairing::adjacent),
                                 last_columns(halves, RopePairing::halves),
                                 {.values = gated.split_heads(2).columns(0, 256),
                                  .weight = make.floats(1, 256),
                                  .turned = 64}}});
    for (const auto& [column, pairing] :
         {std::pair{448, RopePairing::adjacent}, {0, RopePairing::halves}}) {
        const Floats some = attended.split_heads(2).columns(column, 64);
        backend.run(op::Rotate{some, angles, pairing, some, true});
    }
    return side_by_side(backend, {wide, gated, halves, attended});
}

/// What a row of entries caches. Rows that finish none are read-only, and some stand before the
/// first, where the page table has no page.
std::vector<float> cache_entries(Backend& backend, CaseInputs& make, int first, int count) {
    const Batch seen = make.batch({0, 4, 5, 9, 2, 11});
    Batch written = seen;
    written.positions = backend.constant(std::vector<std::int32_t>{-1, 4, -1, 9, 2, 11}, 1);
    written.read_only = backend.constant(std::vector<std::int32_t>{1, 0, 1, 0, 1, 0}, 1);
    const auto heads = [&](int number) {
        return make.activations(kSmallCaseRows, number * 512).split_heads(number);
    };
    const Cache turned = make.cache(seen, {CacheFormat::bf16, 1, 512});
    const Cache normed = make.cache(seen, turned.shape);
    const Cache pair = make.cache(seen, {CacheFormat::bf16, 2, 512});
    backend.run(op::FinishHeads{written,
                                angles_at(backend, make, seen, 64),
                                {{{.values = heads(1),
                                   .weight = make.floats(1, 512),
                                   .turned = 64,
                                   .pairing = RopePairing::adjacent,
                                   .first_turned = 448,
                                   .cache = turned}}}});
    backend.run(op::FinishHeads{
        written, {}, {{{.values = heads(1), .weight = make.floats(1, 512), .cache = normed}}}});
    backend.run(op::Store{written, heads(2), pair});

    // A window of one reads a row's own vector back.
    const auto read_back = [&](Cache cache) {
        cache.shape = {CacheFormat::bf16, cache.shape.heads * 2, 256};
        const Floats output = backend.allocate_activations(count, cache.shape.heads * 256);
        backend.run(op::Attend{
            .batch = seen.row_range(first, count),
            .queries = make.activations(count, output.width).split_heads(cache.shape.heads),
            .keys = {&cache, 1},
            .values = cache,
            .output = output.split_heads(cache.shape.heads),
            .window = 1});
        return output;
    };
    return side_by_side(backend, {read_back(turned), read_back(normed), read_back(pair)});
}

std::vector<float> rotate_and_attend(Backend& backend, CaseInputs& make, int first, int count) {
    constexpr int kHeads = 3;
    const Batch all = make.batch({0, 4, 50, 9, 2, 11});
    const Batch batch = all.row_range(first, count);
    const auto heads = [&](int width) {
        return make.activations(kSmallCaseRows, kHeads * width)
            .row_range(first, count)
            .split_heads(kHeads);
    };
    const std::array keys = {make.cache(all, {CacheFormat::fp8_e4m3, 1, 512}),
                             make.cache(all, {CacheFormat::bf16, 1, 64})};
    const Floats queries = heads(576);
    const Floats output = backend.allocate_activations(count, kHeads * 512);
    backend.run(
        op::RotateAndAttend{{heads(96).columns(32, 64), angles_at(backend, make, batch, 64),
                             RopePairing::adjacent, queries.columns(512, 64)},
                            {batch, queries, keys, keys[0], {}, 0.3F, output.split_heads(kHeads)}});
    return backend.download(output);
}

/// A whole MoE layer, and the norm that adds its result to the residual.
OpCase moe_layer_case(WeightFormat router, WeightFormat experts, int rows) {
    constexpr int kHidden = 96;
    constexpr int kExperts = 20;
    constexpr int kTopK = 3;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        std::vector<op::Mlp> mlps(kExperts + 1);
        for (op::Mlp& mlp : mlps) {
            mlp = {make.matrix(experts, 32, kHidden), make.matrix(experts, 32, kHidden),
                   make.matrix(experts, kHidden, 32)};
        }
        const Matrix* gate = make.matrix(router, kExperts, kHidden);
        const Floats inputs = make.activations(rows, kHidden);
        const Floats bias = make.floats(1, kExperts, 0.1F);
        const Floats weight = make.floats(1, kHidden);
        std::vector<std::int32_t> flags(rows);
        flags[rows - 2] = 1;
        const Ints padding = backend.constant(flags, 1);

        return [=, &backend](int first, int count) {
            const Floats input = inputs.row_range(first, count);
            const Floats update = backend.allocate_activations(count, kHidden);
            const op::Route route = {.logits = backend.allocate<float>(count, kExperts),
                                     .scoring = op::Scoring::sigmoid,
                                     .bias = bias,
                                     .experts = backend.allocate<std::int32_t>(count, kTopK),
                                     .weights = backend.allocate<float>(count, kTopK),
                                     .padding = padding.row_range(first, count)};
            const op::RmsNorm norm = {backend.allocate<float>(count, kHidden),
                                      {&update, 1},
                                      weight,
                                      1e-9F,
                                      backend.allocate_activations(count, kHidden)};
            backend.run(op::RouteAndFeed{{input, gate, {}, route.logits},
                                         route,
                                         {.input = input,
                                          .experts = std::span(mlps).first(kExperts),
                                          .chosen = route.experts,
                                          .weights = route.weights,
                                          .shared = &mlps.back(),
                                          .output = update,
                                          .feeds_norm = true}});
            backend.run(norm);
            return backend.download(norm.output);
        };
    };
    return {fmt::format("MoE layer of {} experts with a router in {}, {} rows", name_of(experts),
                        name_of(router), rows),
            rows, 3 * kInt8Error, false, prepare};
}

}  // namespace

std::vector<OpCase> fused_cases() {
    return {
        linears_case(bf16),
        linears_case(mxfp4),
        guest_linears_case(fp8, 2, 2720),  // round the deepest ring of a guest
        guest_linears_case(mxfp4, 70, 96),
        handed_on_case(bf16),
        handed_on_case(mxfp4),
        small_case("finish heads", kBf16Error, finish_heads),
        small_case("finish heads, turning a part of each", kBf16Error, turn_part_of_heads),
        small_case("finish heads into caches of entries", kBf16Error, cache_entries),
        small_case("rotate and attend", 2 * kBf16Error, rotate_and_attend),
        moe_layer_case(bf16, mxfp4, 5),
        moe_layer_case(bf16, fp8, 37),
        moe_layer_case(fp8, bf16, 3),
        moe_layer_case(bf16, int8, 130),
    };
}

}  // namespace halfbyte
