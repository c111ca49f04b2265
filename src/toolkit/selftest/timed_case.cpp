#include "toolkit/selftest/timed_case.h"

#include <algorithm>
#include <array>

#include "base/counter_rng.h"
#include "base/numbers.h"
#include "base/strings.h"
#include "device/check/errors.h"
#include "device/check/slot_map.h"
#include "device/trace/random_data.h"
#include "toolkit/common/random_matrix.h"

namespace halfbyte {
namespace {

using RowNumbers = std::span<const int>;

std::string with_rows(const std::string& label, int rows) {
    return fmt::format("{}, {} row{}", label, rows, rows == 1 ? "" : "s");
}

template <class Value>
auto rows_of(Backend& device, const Tensor<Value>& output) {
    return [&device, output](int row) {
        const std::vector<Value> values = device.download(output.row_range(row, 1));
        return std::vector<float>(values.begin(), values.end());
    };
}

/// The shared expert is the last. One that no row has chosen is not read, and so is not loaded.
std::vector<op::Mlp> load_experts(Backend& device, const MoeSizes& sizes,
                                  const std::vector<std::int32_t>& chosen) {
    RandomMatrices widening({WeightFormat::mxfp4, sizes.expert_width, sizes.hidden});
    RandomMatrices narrowing({WeightFormat::mxfp4, sizes.hidden, sizes.expert_width});
    std::vector<op::Mlp> mlps(sizes.experts + 1);
    for (int expert = sizes.experts; expert >= 0; --expert) {
        const std::array stored = {widening.next(), widening.next(), narrowing.next()};
        const bool is_read = expert == sizes.experts || std::ranges::count(chosen, expert) > 0;
        mlps[expert] = is_read ? op::Mlp{device.load(stored[0]), device.load(stored[1]),
                                         device.load(stored[2])}
                               : mlps.back();
    }
    return mlps;
}

/// One from each of `count` equal stretches of the keys that a row sees.
std::vector<std::int32_t> spread_keys(int count, std::int64_t seen, std::uint64_t seed) {
    const CounterRng random(seed);
    std::vector<std::int32_t> keys(count);
    for (int i = 0; i < count; ++i) {
        const std::int64_t first = i * seen / count;
        keys[i] = static_cast<int>(first + random.bits(i) % ((i + 1) * seen / count - first));
    }
    return keys;
}

}  // namespace

TimedCase timed_linear(const std::string& label, int rows, const MatrixShape& weights) {
    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const op::Linear args = {.input = make.activations(weights.columns),
                                 .matrix = device.load(RandomMatrices(weights).next()),
                                 .output = make.activation_output(weights.rows)};
        return {[&device, args] { device.run(args); }, rows_of(device, args.output)};
    };
    return {.name = with_rows(label, rows),
            .op = "linear",
            .rows = rows,
            .shape = {{"format", ascii_lower_case(name_of(weights.format))},
                      {"outputs", weights.rows},
                      {"inputs", weights.columns}},
            .tolerance = product_error(weights.format),
            .prepare = prepare};
}

TimedCase timed_moe(const std::string& label, int rows, const MoeSizes& sizes) {
    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const auto route = [&](int row) {
            return random_routes(1, sizes.experts, sizes.top_k, row);
        };
        op::FeedForward args = {.input = make.activations(sizes.hidden),
                                .chosen = make.each_row<int>(sizes.top_k, route),
                                .weights = make.floats(sizes.top_k),
                                .output = make.activation_output(sizes.hidden)};
        const auto enqueue = [&device, args,
                              mlps = load_experts(device, sizes, device.download(args.chosen))] {
            op::FeedForward all = args;
            all.experts = std::span(mlps).first(mlps.size() - 1);
            all.shared = &mlps.back();
            device.run(all);
        };
        return {enqueue, rows_of(device, args.output)};
    };
    return {.name = with_rows(label, rows),
            .op = "moe",
            .rows = rows,
            .shape = {{"format", "mxfp4"},
                      {"hidden", sizes.hidden},
                      {"expert_width", sizes.expert_width},
                      {"experts", sizes.experts},
                      {"top_k", sizes.top_k},
                      {"shared_experts", 1}},
            .tolerance = 3 * product_error(WeightFormat::mxfp4),
            .prepare = prepare};
}

TimedCase timed_attention(const std::string& label, const Sequences& sequences,
                          const AttentionSizes& sizes) {
    constexpr float kScale = 0.0625F;
    ensure(sequences.depth >= sizes.selected, "every row sees as many keys as it selects");

    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const std::array keys = {
            make.cache(sequences, {CacheFormat::fp8_e4m3, 1, sizes.latent_width}),
            make.cache(sequences, {CacheFormat::bf16, 1, sizes.rope_width})};
        const auto select = [&](int row) {
            return spread_keys(sizes.selected, sequences.position_of(row) + 1, row);
        };
        const int key_width = sizes.latent_width + sizes.rope_width;
        const Batch batch = make.batch(sequences);
        const Ints selected = make.each_row<int>(sizes.selected, select);
        device.upload(SlotMap(device, batch).slots(device.download(selected)), selected);
        const op::Attend args = {
            .batch = batch,
            .queries = make.activations(sizes.heads * key_width).split_heads(sizes.heads),
            .values = keys[0],
            .selected = selected,
            .scale = kScale,
            .output =
                make.activation_output(sizes.heads * sizes.latent_width).split_heads(sizes.heads)};
        const auto enqueue = [&device, args, keys] {
            op::Attend all = args;
            all.keys = keys;
            device.run(all);
        };
        return {enqueue, rows_of(device, args.output)};
    };
    return {.name = with_rows(label, sequences.rows),
            .op = "attention",
            .rows = sequences.rows,
            .shape = {{"format", "fp8"},
                      {"heads", sizes.heads},
                      {"latent_width", sizes.latent_width},
                      {"rope_width", sizes.rope_width},
                      {"selected", sizes.selected},
                      {"sequences", sequences.count},
                      {"depth", sequences.depth}},
            .tolerance = 2 * kBf16Error,
            .context_length = sequences.length(),
            .prepare = prepare};
}

TimedCase timed_indexer(const std::string& label, const Sequences& sequences,
                        const IndexerSizes& sizes) {
    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const op::SelectKeys args = {
            .batch = make.batch(sequences),
            .queries = make.activations(sizes.heads * sizes.width).split_heads(sizes.heads),
            .head_weights = make.floats(sizes.heads),
            .keys = make.cache(sequences, {CacheFormat::fp8_e4m3, 1, sizes.width}),
            .selected = device.allocate<std::int32_t>(make.rows(), sizes.top_k)};
        const auto positions_of = [&device, args, map = SlotMap(device, args.batch)](int row) {
            std::vector<float> positions;
            for (const std::int32_t slot : device.download(args.selected.row_range(row, 1))) {
                positions.push_back(static_cast<float>(map.position(row, slot)));
            }
            return positions;
        };
        return {[&device, args] { device.run(args); }, positions_of};
    };
    return {.name = with_rows(label, sequences.rows),
            .op = "indexer",
            .rows = sequences.rows,
            .shape = {{"format", "fp8"},
                      {"heads", sizes.heads},
                      {"width", sizes.width},
                      {"top_k", sizes.top_k},
                      {"sequences", sequences.count},
                      {"depth", sequences.depth}},
            // Among so many scores, some are too close for two orders of adding to rank them alike.
            .tolerance = 1e-3,
            .context_length = sequences.length(),
            .prepare = prepare};
}

TimedCase timed_sampler(const std::string& label, int rows, int vocab) {
    constexpr double kTopP = 0.95;
    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const auto pick = [](int row) {
            return std::vector<op::Pick>{{.request_slot = op::kNoRequestSlot,
                                          .top_p = static_cast<float>(kTopP),
                                          .seed = static_cast<std::uint64_t>(row)}};
        };
        const op::Sample args = {.batch = {.positions = device.constant<std::int32_t>({0}, 1)},
                                 .logits = make.floats(vocab, [](float x) { return 3 * x; }),
                                 .picks = make.each_row<op::Pick>(1, pick),
                                 .output = device.allocate<op::Picked>(make.rows())};
        const auto token_of = [&device, args](int row) {
            const op::Picked picked = device.download(args.output.row_range(row, 1)).front();
            return std::vector{static_cast<float>(picked.token.id)};
        };
        return {[&device, args] { device.run(args); }, token_of};
    };
    return {.name = with_rows(label, rows),
            .op = "sampler",
            .rows = rows,
            .shape = {{"vocab", vocab}, {"temperature", 1}, {"top_p", kTopP}},
            .prepare = prepare};
}

TimedCase timed_exchange(const std::string& label, int rows, int hidden) {
    const auto prepare = [=](CaseDevice& device, RowNumbers numbers) -> PreparedOp {
        TimedInputs make(device, numbers);
        const int slice = hidden / CaseDevice::kRanks;

        // A GPU gets back what it sends. With every slice alike, that is what equal ranks would
        // send.
        const auto repeating = [=](int row) {
            const std::vector<float> values = random_values(slice, row);
            std::vector<float> whole(hidden);
            for (int i = 0; i < hidden; ++i) {
                whole[i] = from_bf16(to_bf16(values[i % slice]));
            }
            return whole;
        };
        const op::Peers peers = device.peers();
        const std::vector<float> own = device.download(make.each_row<float>(hidden, repeating));
        std::vector<Floats> parts(CaseDevice::kRanks / peers.count);
        std::ranges::generate(parts,
                              [&] { return device.upload(own, make.activation_output(hidden)); });

        const op::RmsNorm args = {.input = make.floats(hidden),
                                  .weight = device.constant(random_values(hidden, 0), hidden),
                                  .epsilon = 1e-5F,
                                  .output = make.activation_output(hidden),
                                  .peers = peers};

        // The same kernel is checked in float32, where BF16's rounding hides no small error.
        const Floats checked = make.output(hidden);
        device.run(op::RmsNorm{args.input, parts, args.weight, args.epsilon, checked, {}, peers});

        const auto enqueue = [&device, args, parts] {
            op::RmsNorm all = args;
            all.addends = parts;
            device.run(all);
        };
        return {enqueue, rows_of(device, checked)};
    };
    return {.name = with_rows(label, rows),
            .op = "exchange",
            .rows = rows,
            .shape = {{"hidden", hidden}, {"ranks", CaseDevice::kRanks}},
            .tolerance = kFloatError,
            .prepare = prepare};
}

}  // namespace halfbyte
