#include "device/check/op_cases.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"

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

OpCase rms_norm_case(int heads, int addends, int width = 96) {
    constexpr int kRows = 11;
    const auto prepare = [=](Backend& backend) -> RunRows {
        return [=, &backend](int first, int count) {
            CaseInputs make(backend);
            const auto rows = [&](float size) {
                return make.floats(kRows, heads * width, size)
                    .split_heads(heads)
                    .row_range(first, count);
            };
            const std::array parts = {rows(0.01F), rows(0.01F), rows(0.01F)};
            const op::RmsNorm args = {rows(0.01F), std::span(parts).first(addends),
                                      make.floats(1, width), 1e-5F, rows(1)};
            backend.run(args);

            // The sum stays in the input, so that is a result too.
            std::vector<float> results = backend.download(args.output);
            std::ranges::transform(results, backend.download(args.input), results.begin(),
                                   [](float output, float input) { return output + 100 * input; });
            return results;
        };
    };
    return {fmt::format("rms norm of {} heads of {}, and {} addends", heads, width, addends), kRows,
            kFloatError, false, prepare};
}

struct ExpertShape {
    int width = 32;
    int shared_width = 96;
    int top_k = 3;
    int sets = 1;  // of which the case has the last
};

/// Experts take their formats from `formats` in turn, matrix by matrix.
OpCase feed_forward_case(std::vector<WeightFormat> formats, int rows, int hidden, int experts,
                         bool shared, ExpertShape shape = {}) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        std::size_t turn = 0;
        const auto mlp = [&](int width) {
            const auto next = [&] { return formats[turn++ % formats.size()]; };
            return op::Mlp{make.matrix(next(), width, hidden), make.matrix(next(), width, hidden),
                           make.matrix(next(), hidden, width)};
        };
        std::vector<op::Mlp> mlps;
        std::generate_n(std::back_inserter(mlps), experts, [&] { return mlp(shape.width); });
        mlps.push_back(mlp(shape.shared_width));

        std::vector<std::int32_t> choices;
        for (int row = 0; row < rows; ++row) {
            std::ranges::copy(make.choose(shape.top_k, std::max(experts * shape.sets, shape.top_k)),
                              std::back_inserter(choices));
        }
        const Ints chosen = backend.constant(choices, shape.top_k);
        const Floats weights = make.floats(rows, shape.top_k);
        const Floats input = make.floats(rows, hidden);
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
    return allow_narrowing(narrowest,
                           {fmt::format("feed-forward of {} experts from {}, {} rows", experts,
                                        name_of(formats[0]), rows),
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

struct AttentionShape {
    int heads = 0;
    int kv_heads = 0;
    int width = 0;
    int rope_width = 0;  // latent attention if not 0
    int selected = 0;
};

OpCase attention_case(CacheFormat format, AttentionShape shape,
                      const std::vector<std::int32_t>& positions) {
    const int rows = static_cast<int>(positions.size());
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch batch = make.batch(positions);
        const Cache values = make.cache(batch, {format, shape.kv_heads, shape.width});
        const std::vector<Cache> keys =
            shape.rope_width > 0
                ? std::vector{values, make.cache(batch, {CacheFormat::bf16, 1, shape.rope_width})}
                : std::vector{make.cache(batch, values.shape)};
        const Floats queries = make.floats(rows, shape.heads * (shape.width + shape.rope_width), 4);

        std::vector<std::int32_t> selections;
        for (const int position : positions) {
            std::ranges::copy(make.choose(shape.selected, position + 1),
                              std::back_inserter(selections));
        }
        const Ints selected =
            shape.selected > 0 ? backend.constant(selections, shape.selected) : Ints{};

        return [=, &backend](int first, int count) {
            const Floats output = backend.allocate<float>(count, shape.heads * shape.width);
            backend.run(op::Attend{batch_rows(batch, first, count),
                                   queries.row_range(first, count).split_heads(shape.heads), keys,
                                   values, selected ? selected.row_range(first, count) : selected,
                                   0.2F, output.split_heads(shape.heads)});
            return backend.download(output);
        };
    };
    return {fmt::format("attention {} of {} heads over {}, {} selected", name_of(format),
                        shape.heads, shape.kv_heads, shape.selected),
            rows, 2 * kBf16Error, rows > 100, prepare};
}

/// All values of one token but the first get FP8's subnormal codes, which a chip must not flush.
OpCase subnormal_case() {
    constexpr int kWidth = 32;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch batch = make.batch({0});
        const Cache keys = make.cache(batch, {CacheFormat::fp8_e4m3, 1, kWidth});
        const Cache values = make.cache(batch, keys.shape);
        std::vector<float> vector = {kE4m3Max};
        for (int i = 1; i < kWidth; ++i) {
            vector.push_back(from_e4m3(i % 8));
        }
        backend.run(op::Store{batch, backend.constant(vector, kWidth), values});

        return [=, &backend, queries = make.floats(1, kWidth)](int /*first*/, int /*count*/) {
            const Floats output = backend.allocate<float>(1, kWidth);
            backend.run(op::Attend{batch, queries, {&keys, 1}, values, {}, 1, output});
            const std::vector<float> results = backend.download(output);
            return std::vector(results.begin() + 1, results.end());
        };
    };
    return {"attention to subnormal FP8 codes", 1, kFloatError, false, prepare};
}

struct IndexerShape {
    int heads = 7;
    int width = 32;
    int top_k = 16;
};

OpCase select_case(CacheFormat format, bool all_tied, const std::vector<std::int32_t>& positions,
                   IndexerShape shape = {}) {
    const int rows = static_cast<int>(positions.size());
    const int heads = rows > 100 ? 1 : shape.heads;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch batch = make.batch(positions);
        const Cache keys = make.cache(batch, {format, 1, shape.width}, all_tied);
        const Floats queries = make.bf16_floats(rows, heads * shape.width).split_heads(heads);
        const Floats weights = make.floats(rows, heads);

        return [=, &backend](int first, int count) {
            const Ints selected = backend.allocate<std::int32_t>(count, shape.top_k);
            backend.run(op::SelectKeys{batch_rows(batch, first, count),
                                       queries.row_range(first, count),
                                       weights.row_range(first, count), keys, selected});
            const std::vector<std::int32_t> found = backend.download(selected);
            return std::vector<float>(found.begin(), found.end());
        };
    };
    return {
        fmt::format("select keys {}{}, {} rows", name_of(format), all_tied ? ", tied" : "", rows),
        rows, 0, rows > 100, prepare};
}

OpCase score_case(int vocab) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        const Floats logits = CaseInputs(backend).floats(4, vocab, 12);
        const auto picks = backend.constant(std::vector<op::Pick>(4, {.target = vocab - 1}), 1);
        return [=, &backend](int first, int count) {
            const auto output = backend.allocate<op::Picked>(count);
            backend.run(op::Sample{.logits = logits.row_range(first, count),
                                   .picks = picks.row_range(first, count),
                                   .output = output});
            std::vector<float> results;
            for (const op::Picked& picked : backend.download(output)) {
                results.push_back(picked.token.logprob);
            }
            return results;
        };
    };
    return {fmt::format("score among {} tokens", vocab), 4, 3e-7, false, prepare};
}

/// The vectorised searches must skip no token that the plain ones would pick.
OpCase sample_case(int vocab, float spread) {
    constexpr int kRows = 96;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const int words = (vocab + 31) / 32;
        std::vector<op::Pick> picks(kRows);
        for (int i = 0; i < kRows; ++i) {
            picks[i] = {.request_slot = op::kNoRequestSlot,
                        .temperature = std::array{1.0F, 0.6F, 0.0F, 2.0F}[i % 4],
                        .top_k = std::array{0, 0, 0, 3, 100}[i % 5],
                        .top_p = std::array{1.0F, 0.9F, 0.3F}[i % 3],
                        .min_p = i % 7 == 0 ? 0.2F : 0,
                        .seed = static_cast<std::uint64_t>(i),
                        .top_logprobs = 3,
                        .first_mask_word = i < kRows / 2 ? op::kNoMask : i % 2 * words};
        }

        // One mask leaves most tokens, and one fewer than a top-k of 100 asks for.
        std::vector<std::uint32_t> masks(2 * words);
        for (int i = 0; i < words; ++i) {
            masks[i] = i % 3 == 0 ? ~0U : 0x9E3779B9U * i;
            masks[words + i] = i % 5 == 0 ? 0x10021 : 0;
        }
        const auto device_masks = backend.constant(masks, 1);
        const op::Sample all = {make.batch({0}), make.floats(kRows, vocab, spread),
                                backend.constant(picks, 1)};
        return [=, &backend](int first, int count) {
            op::Sample some = {all.batch, all.logits.row_range(first, count),
                               all.picks.row_range(first, count)};
            some.output = backend.allocate<op::Picked>(count);
            some.masks = device_masks;
            backend.run(some);
            std::vector<float> ids;
            for (const op::Picked& picked : backend.download(some.output)) {
                ids.insert(ids.end(), {1.0F * picked.token.id, 1.0F * picked.top[2].id});
            }
            return ids;
        };
    };
    return {fmt::format("sample among {} tokens within {}", vocab, spread), kRows, 0, false,
            prepare};
}

}  // namespace

std::vector<OpCase> op_cases() {
    std::vector<OpCase> cases;
    for (const WeightFormat format : {f32, f16, bf16, fp8, mxfp4, nvfp4, int8}) {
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
    cases.push_back(feed_forward_case({mxfp4, bf16, fp8, f16, f32}, 35, 64, 6, true));
    cases.push_back(feed_forward_case({f32}, 4, 64, 9, false));
    cases.push_back(feed_forward_case({f16}, 9, 64, 0, true));
    cases.push_back(feed_forward_case({bf16}, 6, 64, 4, false, {.sets = 2}));

    // Long enough for a GPU to split the sums, and with more rows than one of its blocks takes.
    for (const WeightFormat format : {bf16, fp8, mxfp4, nvfp4, int8}) {
        cases.push_back(linear_case(format, 3, 24, 1184, false));
    }
    cases.push_back(linear_case(mxfp4, 70, 136, 288, false));
    cases.push_back(feed_forward_case({mxfp4}, 2, 1056, 3, true, {.width = 64, .top_k = 2}));
    cases.push_back(linear_case(bf16, 150, 136, 32, false));
    cases.push_back(feed_forward_case({bf16}, 2, 32, 12, true, {.top_k = 10}));
    cases.push_back(converted_case(mxfp4, bf16));
    cases.push_back(converted_case(fp8, mxfp4));
    std::ranges::move(light_cases(), std::back_inserter(cases));
    cases.push_back(rms_norm_case(1, 1));
    cases.push_back(rms_norm_case(1, 3));
    cases.push_back(rms_norm_case(3, 0));
    cases.push_back(rms_norm_case(1, 2, 7168));
    cases.push_back(sample_case(1003, 9));
    cases.push_back(sample_case(1003, 0));
    cases.push_back(score_case(5));
    cases.push_back(score_case(30'011));

    const std::vector<std::int32_t> edges = {0, 1, 14, 15, 16, 31, 32, 255, 256, 530};
    std::vector<std::int32_t> prompt(45);
    std::iota(prompt.begin(), prompt.end(), 240);
    cases.push_back(attention_case(CacheFormat::bf16, {3, 1, 32}, prompt));
    cases.push_back(attention_case(CacheFormat::fp8_e4m3, {5, 1, 32, 32, 270}, prompt));
    cases.push_back(select_case(CacheFormat::bf16, false, prompt));
    for (const auto format : {CacheFormat::bf16, CacheFormat::fp8_e4m3}) {
        cases.push_back(attention_case(format, {6, 2, 64}, edges));
        cases.push_back(attention_case(format, {17, 1, 160, 32, 16}, edges));
        cases.push_back(select_case(format, false, edges));
    }
    cases.push_back(attention_case(CacheFormat::bf16, {20, 1, 32, 32, 300}, edges));
    cases.push_back(subnormal_case());
    cases.push_back(select_case(CacheFormat::bf16, true, edges));
    cases.push_back(select_case(CacheFormat::bf16, false, {4200, 2100, 7, 301}, {.top_k = 300}));
    cases.push_back(attention_case(CacheFormat::fp8_e4m3, {8, 1, 512, 64, 40}, {2, 70}));
    cases.push_back(select_case(CacheFormat::fp8_e4m3, false, {30, 600}, {32, 128, 100}));
    cases.push_back(select_case(CacheFormat::fp8_e4m3, false, {30, 200, 150}, {64, 128, 100}));
    cases.push_back(select_case(CacheFormat::bf16, false, {30, 200, 90}, {33, 96, 100}));
    cases.push_back(attention_case(CacheFormat::bf16, {4, 1, 512, 64, 40}, {2, 70}));
    cases.push_back(attention_case(CacheFormat::bf16, {2, 1, 256}, {2, 70}));
    for (const auto format : {CacheFormat::bf16, CacheFormat::fp8_e4m3}) {
        cases.push_back(attention_case(format, {27, 1, 512, 64, 260}, {2, 0, 40, 270}));
    }

    cases.push_back(linear_case(f32, 1100, 8, 4096, false));
    cases.push_back(feed_forward_case({f16}, 1100, 2048, 4, true));
    cases.push_back(
        attention_case(CacheFormat::bf16, {64, 1, 512, 64}, std::vector<std::int32_t>(140, 4)));
    cases.push_back(select_case(CacheFormat::bf16, true, std::vector<std::int32_t>(150, 30'000)));
    return cases;
}

}  // namespace halfbyte
