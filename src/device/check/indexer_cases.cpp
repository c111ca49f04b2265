#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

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
        const Floats queries = make.activations(rows, heads * shape.width).split_heads(heads);
        const Floats weights = make.floats(rows, heads);

        return [=, &backend](int first, int count) {
            const Ints selected = backend.allocate<std::int32_t>(count, shape.top_k);
            backend.run(op::SelectKeys{batch.row_range(first, count),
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

}  // namespace

std::vector<OpCase> indexer_cases() {
    std::vector<OpCase> cases;
    const std::vector<std::int32_t> edges = edge_positions();
    cases.push_back(select_case(CacheFormat::bf16, false, prompt_positions()));
    cases.push_back(select_case(CacheFormat::bf16, false, edges));
    cases.push_back(select_case(CacheFormat::fp8_e4m3, false, edges));
    cases.push_back(select_case(CacheFormat::bf16, true, edges));
    cases.push_back(select_case(CacheFormat::bf16, false, {4200, 2100, 7, 301}, {.top_k = 300}));
    cases.push_back(select_case(CacheFormat::fp8_e4m3, false, {30, 600}, {32, 128, 100}));
    cases.push_back(select_case(CacheFormat::fp8_e4m3, false, {30, 200, 150}, {64, 128, 100}));
    cases.push_back(select_case(CacheFormat::bf16, false, {30, 200, 90}, {33, 96, 100}));
    cases.push_back(select_case(CacheFormat::bf16, true, std::vector<std::int32_t>(150, 30'000)));
    return cases;
}

}  // namespace halfbyte
