#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// For a case whose weights are in this format, and which has so many products in a row.
OpCase allow_narrowing(WeightFormat format, OpCase op_case, int products = 1) {
    if (format == f32 || format == f16) {
        op_case.narrowed_tolerance = products * kBf16Error;
    }
    return op_case;
}

OpCase linear_case(WeightFormat format, int rows, int outputs, int columns, bool biased) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const op::Linear all = {make.floats(rows, columns), make.matrix(format, outputs, columns),
                                biased ? make.floats(1, outputs) : Floats{},
                                backend.allocate<float>(rows, outputs)};
        return [&backend, all](int first, int count) {
            const Floats output = all.output.row_range(first, count);
            backend.run(
                op::Linear{all.input.row_range(first, count), all.matrix, all.bias, output});
            return backend.download(output);
        };
    };
    return allow_narrowing(
        format, {fmt::format("linear {} {}x{}x{}", name_of(format), rows, outputs, columns), rows,
                 product_error(format), rows > 1000, prepare});
}

/// Every product at its largest, where a narrow integer sum would overflow.
OpCase extreme_case(WeightFormat format, std::uint8_t highest, std::uint8_t lowest,
                    const std::vector<std::uint8_t>& scale_codes) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        MatrixBand band = {.shape = {format, 2, 32}, .scale_codes = scale_codes};
        band.values.assign(value_bytes(format, 32), highest);
        band.values.resize(value_bytes(format, 64), lowest);
        std::vector<float> values(32, 3);
        values.resize(64, -3);
        values.resize(96, 0);

        const Matrix* matrix = backend.load(StoredMatrix::in_memory("extreme", band));
        const Floats input = backend.constant(values, 32);
        return [&backend, matrix, input](int first, int count) {
            const Floats output = backend.allocate<float>(count, 2);
            backend.run(op::Linear{input.row_range(first, count), matrix, {}, output});
            return backend.download(output);
        };
    };
    return {fmt::format("linear {} at its extremes", name_of(format)), 3, kFloatError, false,
            prepare};
}

OpCase head_linear_case(WeightFormat format, bool transposed) {
    constexpr int kRows = 14;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        std::vector<const Matrix*> matrices(3);
        for (const Matrix*& matrix : matrices) {
            matrix = transposed ? backend.load_transposed(make.stored(format, 96, 64))
                                : make.matrix(format, 64, 96);
        }
        const Floats input = make.floats(kRows, 3 * 128).split_heads(3).columns(32, 96);
        return [&backend, matrices, input](int first, int count) {
            const Floats output = backend.allocate<float>(count, 3 * 96);
            backend.run(op::HeadLinear{input.row_range(first, count), matrices,
                                       output.split_heads(3).columns(0, 64)});
            return backend.download(output);
        };
    };
    return allow_narrowing(
        format, {fmt::format("head linear {}{}", name_of(format), transposed ? " transposed" : ""),
                 kRows, transposed ? kBf16Error : product_error(format), false, prepare});
}

/// Heads so long that a GPU reads their matrices as it does a linear layer's.
OpCase long_heads_case(WeightFormat format) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const std::array matrices = {make.matrix(format, 16, 1024), make.matrix(format, 16, 1024)};
        const Floats input = make.activations(kSmallCaseRows, 2048).row_range(first, count);
        const Floats output = backend.allocate<float>(count, 32);
        backend.run(op::HeadLinear{input.split_heads(2), matrices, output.split_heads(2)});
        return backend.download(output);
    };
    return small_case(fmt::format("long heads in {}", name_of(format)), product_error(format), run);
}

/// Each writes some columns of one tensor, and must leave those between them alone.
std::vector<float> narrow_linears(Backend& backend, CaseInputs& make, int first, int count) {
    const Floats input = make.activations(kSmallCaseRows, 64).row_range(first, count);
    const Floats output = make.floats(kSmallCaseRows, 33).row_range(first, count);
    const auto linear = [&](int column, int outputs) {
        return op::Linear{
            input, make.matrix(bf16, outputs, 64), {}, output.columns(column, outputs)};
    };
    backend.run(op::Linears{{linear(0, 1), linear(2, 2), linear(7, 24)}});
    return backend.download(output);
}

OpCase embed_case(WeightFormat format) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        const Matrix* table = CaseInputs(backend).matrix(format, 45, 160);
        const Ints tokens = backend.constant<TokenId>({47, 3, 20, 34, 35, 12, 2, 48}, 1);
        return [&backend, table, tokens](int first, int count) {
            const Floats output = backend.allocate<float>(count, 160);
            backend.run(op::Embed{table, tokens.row_range(first, count), output, 3, 1.5F});
            return backend.download(output);
        };
    };
    return allow_narrowing(format,
                           {fmt::format("embed {}", name_of(format)), 8, 0, false, prepare});
}

struct ExpertShape {
    int width = 32;
    int shared_width = 96;
    int top_k = 3;
    int sets = 1;            // of which the case has the last
    bool has_guest = false;  // the shared expert is in BF16, and the input as a norm leaves it
};

/// Experts take their formats from `formats` in turn, matrix by matrix.
OpCase feed_forward_case(std::vector<WeightFormat> formats, int rows, int hidden, int experts,
                         bool shared, ExpertShape shape = {}) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        std::size_t turn = 0;
        const auto mlp = [&](int width, bool is_guest = false) {
            const auto next = [&] { return is_guest ? bf16 : formats[turn++ % formats.size()]; };
            return op::Mlp{make.matrix(next(), width, hidden), make.matrix(next(), width, hidden),
                           make.matrix(next(), hidden, width)};
        };
        std::vector<op::Mlp> mlps;
        std::generate_n(std::back_inserter(mlps), experts, [&] { return mlp(shape.width); });
        mlps.push_back(mlp(shape.shared_width, shape.has_guest));

        std::vector<std::int32_t> choices;
        for (int row = 0; row < rows; ++row) {
            std::ranges::copy(make.choose(shape.top_k, std::max(experts * shape.sets, shape.top_k)),
                              std::back_inserter(choices));
        }
        const Ints chosen = backend.constant(choices, shape.top_k);
        const Floats weights = make.floats(rows, shape.top_k);
        const Floats input =
            shape.has_guest ? make.activations(rows, hidden) : make.floats(rows, hidden);
        const Floats output = make.floats(rows, hidden);

        return [=, &backend](int first, int count) {
            backend.run(op::FeedForward{input.row_range(first, count),
                                        std::span(mlps).first(experts),
                                        chosen.row_range(first, count),
                                        weights.row_range(first, count),
                                        shared ? &mlps.back() : nullptr,
                                        output.row_range(first, count),
                                        {},
                                        shape.sets - 1,
                                        shape.sets});
            return backend.download(output.row_range(first, count));
        };
    };
    const WeightFormat narrowest = std::ranges::max(formats);
    return allow_narrowing(
        narrowest,
        {fmt::format("feed-forward of {} experts from {}{}, {} rows", experts, name_of(formats[0]),
                     shape.has_guest ? " beside BF16" : "", rows),
         rows, 3 * product_error(narrowest), rows > 1000, prepare},
        3);
}

/// The norm converts its output for the first matrix, and the second may want it otherwise.
OpCase converted_case(WeightFormat first_format, WeightFormat second_format) {
    constexpr int kRows = 5;
    constexpr int kWidth = 224;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const std::array matrices = {make.matrix(first_format, 16, kWidth),
                                     make.matrix(second_format, 16, kWidth)};
        const Floats input = make.floats(kRows, kWidth);
        const Floats weight = make.floats(1, kWidth);
        return [=, &backend](int first, int count) {
            const Floats normed = backend.allocate<float>(count, kWidth);
            const op::Converted converted = {backend.allocate<float>(count, kWidth), matrices[0]};
            const Floats output = backend.allocate<float>(count, 32);
            backend.run(
                op::RmsNorm{input.row_range(first, count), {}, weight, 1e-5F, normed, converted});
            for (const int i : {0, 1}) {
                backend.run(
                    op::Linear{normed, matrices[i], {}, output.columns(16 * i, 16), converted});
            }
            return backend.download(output);
        };
    };
    return {
        fmt::format("norm, then linear {} and {}", name_of(first_format), name_of(second_format)),
        kRows, kInt8Error, false, prepare};
}

}  // namespace

std::vector<OpCase> product_cases() {
    std::vector<OpCase> cases;
    for (const WeightFormat format : {f32, f16, bf16, fp8, mxfp4, nvfp4, int8, int4}) {
        cases.push_back(linear_case(format, 37, 45, 160, true));
        cases.push_back(linear_case(format, 13, 288, 32, false));
        cases.push_back(embed_case(format));
        cases.push_back(head_linear_case(format, false));
        cases.push_back(head_linear_case(format, true));
        cases.push_back(feed_forward_case({format}, 15, 96, 5, true));
    }
    cases.push_back(extreme_case(mxfp4, 0x77, 0xFF, {127, 127}));
    cases.push_back(extreme_case(nvfp4, 0x77, 0xFF, {0x7E, 0x7D, 0x7D, 0x7E}));
    cases.push_back(extreme_case(int8, 0x7F, 0x80, {0x80, 0x3F, 0x80, 0x3F}));
    cases.push_back(extreme_case(int4, 0xFF, 0x00, {0x80, 0x3F, 0x80, 0x3F}));
    cases.push_back(feed_forward_case({mxfp4, bf16, fp8, f16, f32}, 35, 64, 6, true));
    cases.push_back(feed_forward_case({f32}, 4, 64, 9, false));
    cases.push_back(feed_forward_case({f16}, 9, 64, 0, true));
    cases.push_back(feed_forward_case({bf16}, 6, 64, 4, false, {.sets = 2}));

    // Long enough to go round a GPU's deepest ring of stages, and ending within a step.
    cases.push_back(linear_case(bf16, 3, 24, 3744, false));
    cases.push_back(linear_case(fp8, 3, 24, 4256, false));
    cases.push_back(linear_case(mxfp4, 3, 24, 3744, false));
    cases.push_back(linear_case(nvfp4, 3, 24, 1184, false));
    cases.push_back(linear_case(int8, 3, 24, 1184, false));
    cases.push_back(linear_case(int4, 3, 24, 1568, false));

    // With work for every wave of the largest tiles, and for more than one of their blocks.
    cases.push_back(linear_case(bf16, 260, 264, 160, false));
    cases.push_back(linear_case(fp8, 70, 136, 544, false));
    cases.push_back(linear_case(mxfp4, 70, 264, 544, false));
    cases.push_back(feed_forward_case({mxfp4}, 2, 1056, 3, true, {.width = 64, .top_k = 2}));
    cases.push_back(feed_forward_case({fp8}, 3, 544, 3, true, {.shared_width = 64, .top_k = 2}));
    cases.push_back(feed_forward_case({bf16}, 2, 32, 12, true, {.top_k = 10}));
    cases.push_back(feed_forward_case({mxfp4}, 2, 928, 2, true, {.top_k = 1, .has_guest = true}));
    cases.push_back(feed_forward_case({mxfp4, mxfp4, mxfp4, fp8, fp8, fp8}, 19, 160, 3, true,
                                      {.top_k = 2, .has_guest = true}));
    cases.push_back(feed_forward_case({int4}, 3, 96, 3, true, {.top_k = 2, .has_guest = true}));
    cases.push_back(long_heads_case(fp8));
    cases.push_back(small_case("narrow linears", kFloatError, narrow_linears));
    cases.push_back(converted_case(mxfp4, bf16));
    cases.push_back(converted_case(fp8, mxfp4));
    cases.push_back(converted_case(mxfp4, int4));

    cases.push_back(linear_case(f32, 1100, 8, 4096, false));
    cases.push_back(feed_forward_case({f16}, 1100, 2048, 4, true));
    return cases;
}

}  // namespace halfbyte
