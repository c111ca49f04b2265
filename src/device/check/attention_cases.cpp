#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"
#include "device/check/slot_map.h"

namespace halfbyte {
namespace {

struct AttentionShape {
    int heads = 0;
    int kv_heads = 0;
    int width = 0;
    int rope_width = 0;  // latent attention if not 0
    int selected = 0;

    bool keys_are_values = false;  // a latent without a RoPE key
    bool counted =
        false;  // a row lists as many keys as the position given for it, and stands early
    int window = 0;
    bool has_sinks = false;
    bool has_gates = false;  // which lie between the heads' queries

    std::string remarks() const {
        return fmt::format(
            "{}{}{}{}", counted ? " and counted" : "", keys_are_values ? ", keys as values" : "",
            window > 0 ? fmt::format(", window of {}", window) : "", has_sinks ? ", sinks" : "");
    }
};

/// Puts NaN wherever no row's window is, as a freed page may hold.
void spoil_outside_windows(Backend& backend, Batch batch, int window, const Cache& cache) {
    const std::vector<std::int32_t> ends = backend.download(batch.positions);
    std::vector<std::int32_t> unseen((batch.page_tables.rows - 1) * batch.page_size);
    std::iota(unseen.begin(), unseen.end(), 0);
    for (const int end : ends) {
        std::erase_if(unseen, [&](int key) { return end - window < key && key <= end; });
    }
    batch.positions = backend.constant(unseen, 1);
    batch.first_pages = backend.constant(std::vector<std::int32_t>(unseen.size(), 1), 1);

    const int width = cache.shape.heads * cache.shape.width;
    const Floats nans = backend.constant(std::vector(unseen.size() * width, kNan), width);
    backend.run(op::Store{batch, nans.split_heads(cache.shape.heads), cache});
}

Ints choose_slots(Backend& backend, CaseInputs& make, const Batch& batch, int width) {
    std::vector<std::int32_t> selections;
    for (const int position : backend.download(batch.positions)) {
        std::ranges::copy(make.choose(width, position + 1), std::back_inserter(selections));
    }
    return backend.constant(SlotMap(backend, batch).slots(selections), width);
}

/// The rows then follow each other from the start, and most read more keys than they see tokens.
void count_by_positions(Backend& backend, op::Attend& args) {
    std::vector<std::int32_t> numbers = backend.download(args.batch.positions);
    for (std::int32_t& number : numbers) {
        number = std::min(number, args.selected.width);
    }
    args.counts = backend.constant(numbers, 1);
    std::iota(numbers.begin(), numbers.end(), 0);
    args.batch.positions = backend.constant(numbers, 1);
    args.batch.most_keys = args.batch.rows();
}

op::Attend rows_of(op::Attend args, int first, int count) {
    args.batch = args.batch.row_range(first, count);
    args.queries = args.queries.row_range(first, count);
    args.selected = args.selected ? args.selected.row_range(first, count) : Ints{};
    args.counts = args.counts ? args.counts.row_range(first, count) : Ints{};
    return args;
}

OpCase attention_case(CacheFormat format, AttentionShape shape,
                      const std::vector<std::int32_t>& positions) {
    const int rows = static_cast<int>(positions.size());
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        op::Attend all = {.batch = make.batch(positions), .scale = 0.2F, .window = shape.window};
        all.values = make.cache(all.batch, {format, shape.kv_heads, shape.width});
        std::vector<Cache> keys = {all.values};
        if (shape.rope_width > 0) {
            keys.push_back(make.cache(all.batch, {CacheFormat::bf16, 1, shape.rope_width}));
        } else if (!shape.keys_are_values) {
            keys = {make.cache(all.batch, all.values.shape)};
        }

        const int width = shape.width + shape.rope_width;
        all.queries = make.activations(rows, shape.heads * width * (shape.has_gates ? 2 : 1), 4)
                          .split_heads(shape.heads)
                          .columns(0, width);
        if (shape.selected > 0) {
            all.selected = choose_slots(backend, make, all.batch, shape.selected);
        }
        if (shape.counted) {
            count_by_positions(backend, all);
        }
        if (shape.window > 0) {
            spoil_outside_windows(backend, all.batch, shape.window, keys.front());
            spoil_outside_windows(backend, all.batch, shape.window, all.values);
        }
        if (shape.has_sinks) {
            all.sinks = make.floats(1, shape.heads, 12);
        }

        return [=, &backend](int first, int count) {
            const Floats output = backend.allocate_activations(count, shape.heads * shape.width);
            op::Attend args = rows_of(all, first, count);
            args.keys = keys;
            args.output = output.split_heads(shape.heads);
            backend.run(args);
            return backend.download(output);
        };
    };
    return {fmt::format("attention {} of {} heads over {} of {}, {} selected{}", name_of(format),
                        shape.heads, shape.kv_heads, shape.width, shape.selected, shape.remarks()),
            rows, 2 * kBf16Error, rows > 100, prepare};
}

std::vector<std::int32_t> after_short_rows(int position, int short_rows = 15) {
    std::vector<std::int32_t> positions(short_rows, 1);
    positions.push_back(position);
    return positions;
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

        return [=, &backend, queries = make.activations(1, kWidth)](int /*first*/, int /*count*/) {
            const Floats output = backend.allocate_activations(1, kWidth);
            backend.run(op::Attend{batch, queries, {&keys, 1}, values, {}, 1, output});
            const std::vector<float> results = backend.download(output);
            return std::vector(results.begin() + 1, results.end());
        };
    };
    return {"attention to subnormal FP8 codes", 1, kFloatError, false, prepare};
}

std::vector<OpCase> window_and_list_cases() {
    using enum CacheFormat;
    const auto grouped = [](int heads, int kv_heads, int width, int window) {
        return AttentionShape{.heads = heads,
                              .kv_heads = kv_heads,
                              .width = width,
                              .window = window,
                              .has_sinks = true};
    };
    const auto listed = [](int heads, int width, int keys, bool has_sinks) {
        return AttentionShape{.heads = heads,
                              .kv_heads = 1,
                              .width = width,
                              .selected = keys,
                              .keys_are_values = true,
                              .counted = true,
                              .has_sinks = has_sinks};
    };
    return {
        attention_case(bf16, grouped(3, 1, 32, 21), prompt_positions()),
        attention_case(fp8_e4m3, grouped(6, 1, 64, 300), {0, 299, 300, 700, 701}),
        attention_case(bf16, listed(5, 32, 2051, true), {0, 1, 257, 2051}),

        // The shapes of gpt-oss, Qwen3.5, DeepSeek-V4 and GLM-5.3-Flash.
        attention_case(bf16, grouped(64, 8, 64, 128), {5, 300}),
        attention_case(bf16, {.heads = 16, .kv_heads = 2, .width = 256, .has_gates = true},
                       {2, 70}),
        attention_case(bf16,
                       {.heads = 64,
                        .kv_heads = 1,
                        .width = 512,
                        .keys_are_values = true,
                        .window = 128,
                        .has_sinks = true},
                       {3, 300}),
        attention_case(fp8_e4m3, listed(128, 512, 45, true), {3, 40}),
        attention_case(fp8_e4m3, listed(8, 512, 301, false), {7, 310}),
    };
}

}  // namespace

std::vector<OpCase> attention_cases() {
    std::vector<OpCase> cases = window_and_list_cases();
    const std::vector<std::int32_t> edges = edge_positions();
    cases.push_back(attention_case(CacheFormat::bf16, {3, 1, 32}, prompt_positions()));
    cases.push_back(attention_case(CacheFormat::fp8_e4m3, {5, 1, 32, 32, 270}, prompt_positions()));
    for (const auto format : {CacheFormat::bf16, CacheFormat::fp8_e4m3}) {
        cases.push_back(attention_case(format, {6, 2, 64}, edges));
        cases.push_back(attention_case(format, {17, 1, 160, 32, 16}, edges));
    }
    cases.push_back(attention_case(CacheFormat::bf16, {27, 1, 512, 64, 260}, {2, 0, 40, 270}));
    cases.push_back(
        attention_case(CacheFormat::fp8_e4m3, {19, 1, 512, 64, 260}, {2, 0, 40, 1, 1, 1, 1, 270}));
    cases.push_back(attention_case(CacheFormat::bf16, {20, 1, 32, 32, 300}, edges));
    cases.push_back(subnormal_case());
    for (const auto format : {CacheFormat::bf16, CacheFormat::fp8_e4m3}) {
        cases.push_back(attention_case(format, {2, 1, 256}, {2, 70}));
        cases.push_back(attention_case(format, {34, 2, 128}, {2, 270}));
        cases.push_back(attention_case(format, {3, 1, 416, 64, 40}, {70}));

        // On the emulated chips, one block takes all splits of the last row, unless it is alone.
        cases.push_back(attention_case(format, {8, 1, 512, 64, 280}, after_short_rows(290)));
    }

    // More keys than a block lists at once, and more splits than it merges at once.
    cases.push_back(attention_case(CacheFormat::bf16, {2, 1, 32, 32}, after_short_rows(2100)));
    cases.push_back(attention_case(CacheFormat::fp8_e4m3, {2, 1, 96}, after_short_rows(2100, 47)));
    cases.push_back(
        attention_case(CacheFormat::bf16, {64, 1, 512, 64}, std::vector<std::int32_t>(140, 4)));
    return cases;
}

}  // namespace halfbyte
