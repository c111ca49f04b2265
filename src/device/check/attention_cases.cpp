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
        const Floats queries =
            make.activations(rows, shape.heads * (shape.width + shape.rope_width), 4);

        std::vector<std::int32_t> selections;
        for (const int position : positions) {
            std::ranges::copy(make.choose(shape.selected, position + 1),
                              std::back_inserter(selections));
        }
        const Ints selected =
            shape.selected > 0
                ? backend.constant(SlotMap(backend, batch).slots(selections), shape.selected)
                : Ints{};

        return [=, &backend](int first, int count) {
            const Floats output = backend.allocate_activations(count, shape.heads * shape.width);
            backend.run(op::Attend{batch.row_range(first, count),
                                   queries.row_range(first, count).split_heads(shape.heads), keys,
                                   values, selected ? selected.row_range(first, count) : selected,
                                   0.2F, output.split_heads(shape.heads)});
            return backend.download(output);
        };
    };
    return {fmt::format("attention {} of {} heads over {} of {}, {} selected", name_of(format),
                        shape.heads, shape.kv_heads, shape.width, shape.selected),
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

}  // namespace

std::vector<OpCase> attention_cases() {
    std::vector<OpCase> cases;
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
