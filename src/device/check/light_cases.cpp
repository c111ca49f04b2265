#include <algorithm>
#include <array>

#include "base/rounding.h"
#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"

namespace halfbyte {
namespace {

constexpr double kRoundingOnly = 1e-6;

using Results = std::vector<float>;

Ints ints(Backend& backend, const std::vector<std::int32_t>& values) {
    return backend.constant(values, 1);
}

/// The rows of several tensors side by side.
Results join_rows(Backend& backend, std::initializer_list<Ints> tensors) {
    Results results;
    for (int row = 0; row < tensors.begin()->rows; ++row) {
        for (const Ints& tensor : tensors) {
            std::ranges::copy(backend.download(tensor.row_range(row, 1)),
                              std::back_inserter(results));
        }
    }
    return results;
}

Results sum_rows(Backend& backend, CaseInputs& make, int first, int count) {
    const auto rows = [&] { return make.floats(kSmallCaseRows, 288).row_range(first, count); };
    const std::array parts = {rows(), rows(), rows()};
    const Floats output = backend.allocate<float>(count, 288 + 43);
    const Floats odd = parts[1].columns(1, 43);
    backend.run(op::Sum{parts, output.columns(0, 288)});
    backend.run(op::Sum{{&odd, 1}, output.columns(288, 43)});
    return backend.download(output);
}

Results gather(Backend& backend, CaseInputs& make, int first, int count) {
    const Floats output = backend.allocate<float>(kSmallCaseRows, 288);
    const Ints from = ints(backend, {3, 3, 0, 8, 1, 5}).row_range(first, count);
    const Ints to = ints(backend, {0, 1, 2, 3, 4, 5}).row_range(first, count);
    backend.run(op::GatherRows{make.floats(9, 288), from, output, first == 0 ? Ints{} : to});
    return backend.download(output.row_range(first, count));
}

/// A row that went to the row before the output would be in the first result.
Results gather_some(Backend& backend, CaseInputs& make, int first, int count) {
    const Floats room = backend.allocate<float>(1 + kSmallCaseRows, 288);
    const Ints from = ints(backend, {3, 3, 0, 8, 1, 5}).row_range(first, count);
    const Ints to = ints(backend, {op::kNoRow, 0, op::kNoRow, 2, 3, 4}).row_range(first, count);
    backend.run(op::GatherRows{make.floats(9, 288), from, room.row_range(1, kSmallCaseRows), to});
    return backend.download(room.row_range(first, count));
}

Results normalize_layer(Backend& backend, CaseInputs& make, int first, int count) {
    const Floats values = make.floats(kSmallCaseRows, 288).row_range(first, count);
    backend.run(op::LayerNorm{values, make.floats(1, 288), make.floats(1, 288), 1e-6F});
    return backend.download(values);
}

OpCase rope_case(RopePairing pairing) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const Ints positions = ints(backend, {0, 1, 77, 4096, 202'751, 1'048'575});
        const Floats angles = backend.allocate<float>(count, 64);
        backend.run(
            op::RopeAngles{positions.row_range(first, count), make.floats(1, 32), 1.1F, angles});

        const Floats values = make.floats(kSmallCaseRows, 9 * 96).row_range(first, count);
        const Floats turned = values.split_heads(9).columns(32, 64);
        backend.run(op::Rotate{turned, angles, pairing, turned});
        return backend.download(values);
    };
    return small_case(pairing == RopePairing::halves ? "RoPE in halves" : "RoPE in pairs",
                      kRoundingOnly, run);
}

OpCase route_case(int experts, bool biased, int groups, float spread) {
    const auto run = [=](Backend& backend, CaseInputs& make, int first, int count) {
        const op::Route args = {
            .logits = make.floats(kSmallCaseRows, experts, spread).row_range(first, count),
            .scoring = biased ? op::Scoring::sigmoid : op::Scoring::softmax,
            .bias = biased ? make.floats(1, experts, spread / 10) : Floats{},
            .groups = groups,
            .top_groups = divide_up(groups, 2),
            .normalize = biased,
            .scale = 2.5F,
            .experts = backend.allocate<std::int32_t>(count, 8),
            .weights = backend.allocate<float>(count, 8),
            .load = backend.allocate<std::int32_t>(1, experts)};
        backend.run(args);

        // A wrong count, like a wrong expert, is an error far beyond rounding.
        const std::vector<std::int32_t> chosen = backend.download(args.experts);
        const std::vector<std::int32_t> load = backend.download(args.load);
        Results results = backend.download(args.weights);
        for (std::size_t i = 0; i < results.size(); ++i) {
            const auto miscount = load.at(chosen[i]) - std::ranges::count(chosen, chosen[i]);
            results[i] += static_cast<float>(chosen[i]) / experts + static_cast<float>(miscount);
        }
        return results;
    };
    return small_case(fmt::format("route among {} experts in {} groups{}", experts, groups,
                                  spread == 0 ? ", tied" : ""),
                      kRoundingOnly, run);
}

/// Samples go to their request slots, from there to the next step's tokens, and into the history.
Results pass_tokens(Backend& backend, CaseInputs& make, int first, int count) {
    const std::vector<op::Pick> picks = {{.request_slot = 2},
                                         {.request_slot = 0},
                                         {.request_slot = 2},
                                         {.target = 5, .request_slot = 0},
                                         {.request_slot = op::kNoRequestSlot}};
    std::vector<op::Picked> picked(picks.size());
    for (int i = 0; i < std::ssize(picked); ++i) {
        picked[i].token.id = 100 + i;
    }
    const Ints last_sampled = ints(backend, {7, 8, 9});
    backend.run(
        op::KeepSamples{backend.constant(picks, 1), backend.constant(picked, 1), last_sampled});

    Batch batch = make.batch({0, 4, 5, 9, 2, 11}).row_range(first, count);
    batch.read_only = ints(backend, {0, 0, 1, 0, 0, 0}).row_range(first, count);
    const Ints tokens = ints(backend, {40, -1, 41, -3, -2, 0}).row_range(first, count);
    const Ints history = backend.allocate<TokenId>(12);
    const Ints recalled = backend.allocate<TokenId>(count);
    backend.run(op::StageTokens{batch, tokens, last_sampled, history});
    backend.run(op::RecallTokens{batch, history, recalled});
    return join_rows(backend, {tokens, recalled});
}

Results accept_drafts(Backend& backend, CaseInputs& make, int first, int count) {
    const std::vector<TokenId> tokens = {1, 2, 3, 4, 5, 6, 7, 8};
    std::vector<op::Picked> picked(9);
    for (int i = 1; i < std::ssize(picked); ++i) {
        picked[i].token.id = i == 4 ? 50 : i + 1;
    }
    picked[8].finite = false;
    const std::vector<op::Chain> chains = {{0, 1, 0}, {0, 1, 2}, {0, 1, 7},
                                           {3, 4, 2}, {4, 5, 3}, {1, 0, 1}};
    const op::Accept args = {.chains = backend.constant(chains, 1).row_range(first, count),
                             .batch = make.batch({10, 11, 12, 13, 20, 21, 22, 23}),
                             .tokens = ints(backend, tokens),
                             .picked = backend.constant(picked, 1),
                             .last_rows = backend.allocate<std::int32_t>(count),
                             .next_tokens = backend.allocate<std::int32_t>(count),
                             .next_positions = backend.allocate<std::int32_t>(2, count)};
    backend.run(args);
    return join_rows(backend, {args.last_rows, args.next_tokens, args.next_positions.as_column(0),
                               args.next_positions.as_column(1)});
}

/// Attention to one key gives back its value.
Results spare_read_only_rows(Backend& backend, CaseInputs& make, int first, int count) {
    Batch batch = {.positions = ints(backend, std::vector<std::int32_t>(count)),
                   .first_pages = ints(backend, {0, 1, 2, 3, 4, 5}).row_range(first, count),
                   .page_tables = ints(backend, {5, 3, 1, 0, 2, 4}),
                   .page_size = 1};
    const CacheShape shape = {CacheFormat::bf16, 1, 32};
    const Cache keys = {backend.allocate_bytes(kSmallCaseRows * shape.token_bytes()), shape};
    const Cache values = {backend.allocate_bytes(kSmallCaseRows * shape.token_bytes()), shape};
    const auto rows = [&] { return make.floats(kSmallCaseRows, 32).row_range(first, count); };
    backend.run(op::Store{batch, rows(), values});
    batch.read_only = ints(backend, {0, 1, 0, 0, 1, 1}).row_range(first, count);
    backend.run(op::Store{batch, rows(), values});

    const Floats output = backend.allocate_activations(count, 32);
    backend.run(op::Attend{batch, make.activations(count, 32), {&keys, 1}, values, {}, 1, output});
    return backend.download(output);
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

Results read_clock_twice(Backend& backend, CaseInputs& /*make*/, int /*first*/, int count) {
    const Tensor<double> clock = backend.allocate<double>(2);
    backend.run(op::ReadClock{clock.first_rows(1)});
    backend.run(op::ReadClock{clock.row_range(1, 1)});
    const std::vector<double> times = backend.download(clock);
    Results in_order(count, times[0] > 0 && times[1] >= times[0] ? 1 : 0);
    return in_order;
}

}  // namespace

std::vector<OpCase> light_cases() {
    return {
        small_case("sum", 0, sum_rows),
        small_case("gather rows", 0, gather),
        small_case("gather some rows", 0, gather_some),
        small_case("layer norm", kRoundingOnly, normalize_layer),
        rms_norm_case(1, 1),
        rms_norm_case(1, 3),
        rms_norm_case(3, 0),
        rms_norm_case(1, 2, 7168),
        rope_case(RopePairing::halves),
        rope_case(RopePairing::adjacent),
        route_case(288, true, 1, 3),
        route_case(64, true, 8, 3),
        route_case(40, false, 1, 3),
        route_case(32, true, 4, 0),
        small_case("keep, stage and recall tokens", 0, pass_tokens),
        small_case("accept drafts", 0, accept_drafts),
        small_case("store, but not read-only rows", 0, spare_read_only_rows),
        small_case("read the clock", 0, read_clock_twice),
    };
}

}  // namespace halfbyte
