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
    bool all_tied = false;
    int sequences = 1;  // the rows are divided among them in turns of six
    int turned = 0;     // the columns that RoPE turns, after the first eight
    RopePairing pairing = RopePairing::halves;
};

/// The sequences have the same pages, but each has a table of its own that starts one page later.
Batch divide_among_sequences(Backend& backend, Batch batch,
                             const std::vector<std::int32_t>& positions, int sequences) {
    std::vector<std::int32_t> first_pages(positions.size());
    for (int row = 0; row < std::ssize(positions); ++row) {
        first_pages[row] = 1 + row / 6 % sequences;
    }
    batch.positions = backend.constant(positions, 1);
    batch.first_pages = backend.constant(first_pages, 1);
    return batch;
}

/// They round nothing, so every back end must select the same keys.
Floats quarter_turns(Backend& backend, CaseInputs& make, int rows, int pairs) {
    constexpr std::array<float, 4> kCosines = {1, 0, -1, 0};
    const std::vector<std::int32_t> turns = make.choose(rows * pairs, 8 * rows * pairs);
    std::vector<float> angles(2 * turns.size());
    for (int i = 0; i < rows * pairs; ++i) {
        const int place = i + i / pairs * pairs;
        angles[place] = kCosines[turns[i] % 4];
        angles[place + pairs] = kCosines[(turns[i] + 3) % 4];
    }
    return backend.constant(angles, 2 * pairs);
}

OpCase select_case(CacheFormat format, const std::vector<std::int32_t>& positions,
                   IndexerShape shape = {}, std::string_view remark = "") {
    const int rows = static_cast<int>(positions.size());
    const int last = std::ranges::max(positions);
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch pages = make.batch({last + (shape.sequences - 1) * CaseInputs::kPageSize});
        const Batch batch = divide_among_sequences(backend, pages, positions, shape.sequences);
        using enum CaseInputs::Vectors;
        const Cache keys =
            make.cache(pages, {format, 1, shape.width}, shape.all_tied ? repeating : exact);
        const Floats queries =
            make.activations(rows, shape.heads * shape.width).split_heads(shape.heads);
        const Floats weights = make.floats(rows, shape.heads);
        const Floats unturned = make.activations(rows, shape.heads * std::max(shape.turned, 1));
        const Floats angles = quarter_turns(backend, make, rows, std::max(shape.turned / 2, 1));

        return [=, &backend](int first, int count) {
            const Ints selected = backend.allocate<std::int32_t>(count, shape.top_k);
            const op::SelectKeys select = {batch.row_range(first, count),
                                           queries.row_range(first, count),
                                           weights.row_range(first, count), keys, selected};
            if (shape.turned == 0) {
                backend.run(select);
            } else {
                const op::Rotate rotate = {
                    unturned.row_range(first, count).split_heads(shape.heads),
                    angles.row_range(first, count), shape.pairing,
                    select.queries.columns(8, shape.turned)};
                backend.run(op::RotateAndSelect{rotate, select});
            }
            const std::vector<std::int32_t> found = backend.download(selected);
            return std::vector<float>(found.begin(), found.end());
        };
    };
    return {fmt::format("select keys {}{}, {} rows", name_of(format), remark, rows), rows, 0,
            std::int64_t{rows} * last > 1'000'000, prepare};
}

/// Rows of pooled entries: several stand at each, and the first see none.
OpCase entries_case(CacheFormat format, int page_size, int first_key, IndexerShape shape) {
    std::vector<std::int32_t> positions = {-1, -1, 0, 15, 15, 16, 16, 16, 16, 17, 17, 70, 70};
    for (std::int32_t& position : positions) {
        position += first_key;
    }
    const int rows = static_cast<int>(positions.size());
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const Batch pages = make.batch({CaseInputs::kPageSize * positions.back()});
        const Cache keys = make.cache(pages, {format, 1, shape.width}, CaseInputs::Vectors::exact);
        Batch batch = divide_among_sequences(backend, pages, positions, 1);
        batch.page_size = page_size;
        batch.first_key = first_key;
        const Floats queries =
            make.activations(rows, shape.heads * shape.width).split_heads(shape.heads);
        const Floats weights = make.floats(rows, shape.heads);

        return [=, &backend](int first, int count) {
            const Ints selected = backend.allocate<std::int32_t>(count, shape.top_k);
            backend.run(op::SelectKeys{.batch = batch.row_range(first, count),
                                       .queries = queries.row_range(first, count),
                                       .head_weights = weights.row_range(first, count),
                                       .keys = keys,
                                       .selected = selected,
                                       .gives_positions = true});
            const std::vector<std::int32_t> found = backend.download(selected);
            return std::vector<float>(found.begin(), found.end());
        };
    };
    return {fmt::format("select keys {} among entries from {}, in pages of {}", name_of(format),
                        first_key, page_size),
            rows, 0, false, prepare};
}

std::vector<std::int32_t> positions_from(int first, int count) {
    std::vector<std::int32_t> positions(count);
    std::iota(positions.begin(), positions.end(), first);
    return positions;
}

}  // namespace

std::vector<OpCase> indexer_cases() {
    constexpr CacheFormat kBf16 = CacheFormat::bf16;
    constexpr CacheFormat kFp8 = CacheFormat::fp8_e4m3;
    const std::vector<std::int32_t> edges = edge_positions();
    return {
        select_case(kBf16, prompt_positions()),
        select_case(kBf16, edges),
        select_case(kFp8, edges),
        select_case(kBf16, edges, {.all_tied = true}, ", tied"),
        select_case(kFp8, positions_from(50, 27), {.width = 64, .sequences = 3}, ", drafts"),
        select_case(kFp8, {30, 600}, {32, 128, 100}),
        select_case(kFp8, {30, 200, 150, 151, 152, 153, 154}, {64, 128, 100}),
        select_case(kBf16, {30, 200, 90}, {33, 96, 100}),
        select_case(kFp8, {70, 71}, {.heads = 32, .width = 128, .turned = 64},
                    ", turned by halves"),
        select_case(kBf16, {70, 71}, {.turned = 16, .pairing = RopePairing::adjacent},
                    ", turned by neighbours"),
        entries_case(kBf16, 1, 0, {.top_k = 15}),
        entries_case(kFp8, 2, 1, {64, 128}),

        // The ways to select in a row too long for shared memory.
        select_case(kBf16, {6700, 2100, 7, 301}, {.top_k = 300}, ", by a histogram"),
        select_case(kFp8, {33'000}, {.top_k = 2048}, ", by a sample"),
        select_case(kFp8, {6200}, {.top_k = 300, .all_tied = true}, ", long and tied"),
        select_case(kBf16, std::vector<std::int32_t>(150, 30'000), {.heads = 1, .all_tied = true},
                    ", tied"),
    };
}

}  // namespace halfbyte
