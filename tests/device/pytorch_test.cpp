// Each op against the results that tools/op_fixtures has recorded from PyTorch. The
// reference and CPU back ends share most ops, so comparing those two with each other is not enough.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/counter_rng.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "device/check/op_cases.h"
#include "device/check/slot_map.h"
#include "device/cpu/cpu_backend.h"
#include "device/emulation/kernels_under_test.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {
namespace {

constexpr float kFloat32Rounding = 2e-6F;

template <class Value = float>
std::vector<Value> values_of(const Json& tensor) {
    return tensor.at("values").get<std::vector<Value>>();
}

/// One case of the fixture, on one back end.
struct Recorded {
    template <class Value = float>
    Tensor<Value> upload(const Json& tensor) const {
        return backend.constant(values_of<Value>(tensor), tensor.at("width"));
    }

    // An argument that the case lacks is left out.
    Floats floats(const char* name) const {
        return args.contains(name) ? upload(args[name]) : Floats{};
    }
    Ints ints(const char* name) const {
        return args.contains(name) ? upload<std::int32_t>(args[name]) : Ints{};
    }

    Floats heads(const Floats& tensor) const { return tensor.split_heads(args.at("heads")); }

    std::vector<Floats> parts(const char* name) const {
        std::vector<Floats> tensors;
        for (const Json& tensor : args.at(name)) {
            tensors.push_back(upload(tensor));
        }
        return tensors;
    }

    const Matrix* matrix(const Json& tensor) const {
        const std::vector<float> values = values_of(tensor);
        const int columns = tensor.at("width");
        MatrixBand band;
        band.resize({WeightFormat::f32, 0, columns}, static_cast<int>(values.size()) / columns);
        std::memcpy(band.values.data(), values.data(), band.values.size());
        return backend.load(StoredMatrix::in_memory("recorded", band));
    }

    /// In BF16, from a row for each slot.
    Cache cache(const char* name, int heads) const {
        const std::vector<float> values = values_of(args.at(name));
        std::vector<std::uint16_t> codes(values.size());
        std::ranges::transform(values, codes.begin(), [](float value) { return to_bf16(value); });
        const int width = args.at(name).at("width");
        return {backend.constant(codes, width).memory, {CacheFormat::bf16, heads, width / heads}};
    }

    Batch batch() const {
        return {.positions = ints("positions"),
                .first_pages = ints("first_pages"),
                .page_tables = ints("page_tables"),
                .page_size = args.value("page_size", 0),
                .first_key = args.value("first_key", 0),
                .read_only = ints("read_only")};
    }

    const Json& expected(const char* name) const { return args.at("expected").at(name); }

    /// Zeros in the shape of a result.
    template <class Value = float>
    Tensor<Value> room(const char* name) const {
        const int width = expected(name).at("width");
        return backend.constant(std::vector<Value>(expected(name).at("values").size()), width);
    }

    void expect(const char* name, const Ints& result) const {
        EXPECT_EQ(backend.download(result), values_of<std::int32_t>(expected(name))) << name;
    }

    /// The tolerance is for each value, as a share of the largest.
    void expect(const char* name, const Floats& result, float tolerance = kFloat32Rounding) const {
        const std::vector<float> wanted = values_of(expected(name));
        const auto [least, most] = std::ranges::minmax(wanted);
        EXPECT_THAT(
            backend.download(result),
            testing::Pointwise(testing::FloatNear(tolerance * std::max(-least, most)), wanted))
            << name;
    }

    Backend& backend;
    const Json& args;
};

void check_stage_tokens(const Recorded& given) {
    const op::StageTokens args = {given.batch(), given.ints("tokens"), given.ints("last_sampled"),
                                  given.ints("history")};
    given.backend.run(args);
    given.expect("tokens", args.tokens);
    given.expect("history", args.history);
}

void check_recall_tokens(const Recorded& given) {
    const Ints tokens = given.room<TokenId>("tokens");
    given.backend.run(op::RecallTokens{given.batch(), given.ints("history"), tokens});
    given.expect("tokens", tokens);
}

void check_locate_entries(const Recorded& given) {
    const op::LocateEntries args = {
        given.batch(), given.args.at("ratio"), given.room<std::int32_t>("last_entries"),
        given.room<std::int32_t>("read_only"), given.room<std::int32_t>("starts")};
    given.backend.run(args);
    given.expect("last_entries", args.last_entries);
    given.expect("read_only", args.read_only);
    given.expect("starts", args.starts);
}

void check_pool(const Recorded& given) {
    const int heads = given.args.at("heads");
    const op::Pool args = {given.batch(), given.cache("values", heads), given.cache("gates", heads),
                           given.floats("bias"), given.room("output")};
    given.backend.run(args);
    given.expect("output", args.output);
}

void check_list_keys(const Recorded& given) {
    const op::ListKeys args = {.batch = given.batch(),
                               .ratio = given.args.at("ratio"),
                               .selected = given.ints("selected"),
                               .expands = !given.args.contains("window"),
                               .first_entry_slot = given.args.value("first_entry_slot", 0),
                               .recent = given.batch(),
                               .window = given.args.value("window", 0),
                               .slots = given.room<std::int32_t>("slots"),
                               .counts = given.room<std::int32_t>("counts")};
    given.backend.run(args);
    given.expect("slots", args.slots);
    given.expect("counts", args.counts);
}

void check_write_streams(const Recorded& given) {
    const Floats streams = given.floats("streams");
    given.backend.run(op::WriteStreams{given.floats("update"), given.floats("mixing"),
                                       given.heads(streams), given.args.value("adds", false)});
    given.expect("streams", streams);
}

void check_read_streams(const Recorded& given) {
    const bool mixes = given.args.at("expected").contains("mixing");
    const op::ReadStreams args = {.streams = given.heads(given.floats("streams")),
                                  .projection = given.floats("projection"),
                                  .scales = given.floats("scales"),
                                  .offsets = given.floats("offsets"),
                                  .norm_epsilon = given.args.value("norm_epsilon", 0.0F),
                                  .epsilon = given.args.value("epsilon", 0.0F),
                                  .rounds = given.args.value("rounds", 0),
                                  .mixing = mixes ? given.room("mixing") : Floats{},
                                  .output = given.room("output")};
    given.backend.run(args);
    given.expect("output", args.output);
    if (mixes) {
        given.expect("mixing", args.mixing);
    }
}

void check_embed(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.upload(std::vector<float>(output.rows * output.width, kNan), output);
    given.backend.run(op::Embed{given.matrix(given.args.at("table")), given.ints("tokens"), output,
                                given.args.at("first_token"), given.args.at("scale")});
    given.expect("output", output, 0);
}

void check_sum(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.run(op::Sum{given.parts("parts"), output});
    given.expect("output", output, 0);
}

void check_rms_norm(const Recorded& given) {
    const Floats input = given.heads(given.floats("input"));
    const Floats output = given.heads(given.room("output"));
    given.backend.run(op::RmsNorm{input, given.parts("addends"), given.floats("weight"),
                                  given.args.at("epsilon"), output});
    given.expect("input", input, 0);
    given.expect("output", output);
}

void check_layer_norm(const Recorded& given) {
    const Floats values = given.floats("values");
    given.backend.run(op::LayerNorm{values, given.floats("weight"), given.floats("bias"),
                                    given.args.at("epsilon")});
    given.expect("values", values);
}

void check_linear(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.run(op::Linear{given.floats("input"), given.matrix(given.args.at("matrix")),
                                 given.floats("bias"), output});
    given.expect("output", output);
}

void check_head_linear(const Recorded& given) {
    std::vector<const Matrix*> matrices;
    for (const Json& matrix : given.args.at("matrices")) {
        matrices.push_back(given.matrix(matrix));
    }
    const int heads = static_cast<int>(matrices.size());
    const Floats output = given.room("output").split_heads(heads);
    given.backend.run(op::HeadLinear{given.floats("input").split_heads(heads), matrices, output});
    given.expect("output", output);
}

void check_rope_angles(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.run(op::RopeAngles{given.ints("positions"), given.floats("frequencies"),
                                     given.args.at("magnitude"), output});
    given.expect("output", output);
}

void check_rotate(const Recorded& given) {
    const RopePairing pairing =
        given.args.at("name") == "halves" ? RopePairing::halves : RopePairing::adjacent;
    const Floats input = given.heads(given.floats("input"));
    for (const Floats& output : {given.heads(given.room("output")), input}) {
        given.backend.run(op::Rotate{input, given.floats("angles"), pairing, output,
                                     given.args.value("backwards", false)});
        given.expect("output", output);
    }
}

void check_gate(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.run(
        op::Gate{given.heads(given.floats("input")), given.heads(given.floats("gates")),
                 given.args.at("silu") ? op::GateFunction::silu : op::GateFunction::sigmoid,
                 given.floats("weight"), given.args.at("epsilon"), given.heads(output)});
    given.expect("output", output);
}

void check_delta_rule(const Recorded& given) {
    constexpr int kWidth = 32;
    const Floats output = given.room("output");
    const int key_heads = given.args.at("key_heads");
    const auto part = [&](int first_head, int heads) {
        const auto columns = [&](const char* name) {
            return given.floats(name).columns(first_head * kWidth, heads * kWidth);
        };
        return op::Convolved{columns("inputs").split_heads(heads), columns("taps")};
    };
    const std::vector<op::Run> runs = {{.rows = output.rows, .settled = output.rows}};
    given.backend.run(op::DeltaRule{
        .positions = given.backend.constant<std::int32_t>({0, 1, 2, 3, 4, 5}, 1),
        .runs = given.backend.constant(runs, 1),
        .queries = part(0, key_heads),
        .keys = part(key_heads, key_heads),
        .values = part(2 * key_heads, given.args.at("heads")),
        .strengths = given.floats("strengths"),
        .decays = given.floats("decays"),
        .decay_bias = given.floats("decay_bias"),
        .log_rates = given.floats("log_rates"),
        .floor = given.args.at("floor"),
        .matrices = given.backend.allocate<float>(1, output.width * kWidth),
        .recent = given.backend.allocate<float>(1, 3 * 5 * output.width).split_heads(3),
        .output = given.heads(output)});
    given.expect("output", output);
}

void check_store(const Recorded& given) {
    const Floats values = given.heads(given.floats("values"));
    CacheShape shape = {CacheFormat::f32, values.heads, values.width};
    for (const CacheFormat format : {CacheFormat::bf16, CacheFormat::fp8_e4m3}) {
        if (given.args.at("name").get<std::string>() == name_of(format)) {
            shape.format = format;
        }
    }
    const auto slots = given.backend.allocate<std::uint8_t>(given.args.at("slots"),
                                                            static_cast<int>(shape.token_bytes()));
    given.backend.run(op::Store{given.batch(), values, {slots.memory, shape}});

    const std::string untouched(2 * shape.token_bytes(), '0');
    for (int slot = 0; slot < slots.rows; ++slot) {
        const std::vector<std::uint8_t> bytes = given.backend.download(slots.row_range(slot, 1));
        EXPECT_EQ(fmt::format("{:02x}", fmt::join(bytes, "")),
                  given.expected("cache").value(std::to_string(slot), untouched))
            << "slot " << slot;
    }
}

void check_select_keys(const Recorded& given) {
    const Ints selected = given.room<std::int32_t>("selected");
    op::SelectKeys args = {given.batch(), given.heads(given.floats("queries")),
                           given.floats("head_weights"), given.cache("keys", 1), selected};
    args.gives_positions = true;
    given.backend.run(args);
    given.expect("selected", selected);
    args.gives_positions = false;
    given.backend.run(args);

    // PyTorch has given positions, and zeros where a row sees too few keys.
    const SlotMap map(given.backend, given.batch());
    const std::vector<int> positions = values_of<int>(given.args.at("positions"));
    std::vector<std::int32_t> found = given.backend.download(selected);
    for (int row = 0; row < selected.rows; ++row) {
        for (int i = 0; i < std::min(selected.width, positions[row] + 1); ++i) {
            found[row * selected.width + i] = map.position(row, found[row * selected.width + i]);
        }
    }
    EXPECT_EQ(found, values_of<std::int32_t>(given.expected("selected")));
}

void check_attend(const Recorded& given) {
    const int heads = given.args.at("cached_heads");
    const Cache values = given.cache("values", heads);
    std::vector<Cache> keys = {given.args.contains("keys") ? given.cache("keys", heads) : values};
    if (given.args.contains("rope_keys")) {
        keys.push_back(given.cache("rope_keys", heads));
    }
    const Ints selected = given.ints("selected");
    if (selected) {
        const SlotMap map(given.backend, given.batch());
        given.backend.upload(map.slots(given.backend.download(selected)), selected);
    }
    const Floats output = given.heads(given.room("output"));
    given.backend.run(op::Attend{given.batch(), given.heads(given.floats("queries")), keys, values,
                                 selected, given.args.at("scale"), output, given.ints("counts"),
                                 given.args.value("window", 0), given.floats("sinks")});
    given.expect("output", output, kBf16Error);
}

void check_route(const Recorded& given) {
    const std::map<std::string, op::Scoring> scorings = {
        {"softmax", op::Scoring::softmax},
        {"sigmoid", op::Scoring::sigmoid},
        {"root_of_softplus", op::Scoring::root_of_softplus}};
    const op::Route args = {.logits = given.floats("logits"),
                            .scoring = scorings.at(given.args.value("scoring", "softmax")),
                            .bias = given.floats("bias"),
                            .groups = given.args.value("groups", 1),
                            .top_groups = given.args.value("top_groups", 1),
                            .normalize = given.args.at("normalize"),
                            .scale = given.args.value("scale", 1.0F),
                            .experts = given.room<std::int32_t>("experts"),
                            .weights = given.room("weights"),
                            .load = given.ints("load"),
                            .table = given.ints("table"),
                            .tokens = given.ints("tokens")};
    given.backend.run(args);
    given.expect("experts", args.experts);
    given.expect("weights", args.weights);
    given.expect("load", args.load);
}

void check_feed_forward(const Recorded& given) {
    std::vector<op::Mlp> mlps(given.args.at("gates").size());
    for (int i = 0; i < std::ssize(mlps); ++i) {
        const auto bias = [&](const char* name) {
            return given.args.contains(name) ? given.floats(name).row_range(i, 1) : Floats{};
        };
        mlps[i] = {given.matrix(given.args.at("gates")[i]),
                   given.matrix(given.args.at("ups")[i]),
                   given.matrix(given.args.at("downs")[i]),
                   bias("gate_biases"),
                   bias("up_biases"),
                   bias("down_biases")};
    }
    const bool has_shared = given.args.value("has_shared", false);
    const auto [limit, steepness, offset] =
        given.args.value("swiglu", std::array<float, 3>{kInfinity, 1, 0});
    const Floats output = given.room("output");
    given.backend.run(
        op::FeedForward{.input = given.floats("input"),
                        .experts = std::span(mlps).first(mlps.size() - (has_shared ? 1 : 0)),
                        .chosen = given.ints("chosen"),
                        .weights = given.floats("weights"),
                        .shared = has_shared ? &mlps.back() : nullptr,
                        .output = output,
                        .expert_set = given.args.value("expert_set", 0),
                        .expert_sets = given.args.value("expert_sets", 1),
                        .swiglu = {limit, steepness, offset},
                        .shared_gate = given.floats("shared_gate")});
    given.expect("output", output);
}

void check_gather_rows(const Recorded& given) {
    const Floats output = given.room("output");
    given.backend.run(op::GatherRows{given.floats("input"), given.ints("rows"), output,
                                     given.ints("output_rows")});
    given.expect("output", output, 0);
}

/// The case's one pick, once for each seed below `draws`.
std::vector<op::Picked> sample_with_seeds(const Recorded& given, int draws) {
    const Json& settings = given.args.at("pick");
    Floats logits = given.floats("logits");
    logits.rows = draws;
    logits.row_stride = 0;

    // Neither the biases nor the mask start their tensors.
    std::vector<LogitBias> biases = {{0, 100}};
    for (const Json& pair : settings.value("biases", Json::array())) {
        biases.push_back({pair[0], pair[1]});
    }
    std::vector<std::uint32_t> masks(1 + divide_up(logits.width, 32));
    for (const int token : settings.value("allowed", std::vector<int>{})) {
        masks[1 + token / 32] |= 1U << token % 32;
    }

    std::vector<op::Pick> picks(
        draws, {.row = settings.at("row"),
                .target = settings.value("target", op::kNoTarget),
                .prompt_length = settings.at("prompt_length"),
                .repetition_penalty = settings.value("repetition_penalty", 1.0F),
                .frequency_penalty = settings.value("frequency_penalty", 0.0F),
                .presence_penalty = settings.value("presence_penalty", 0.0F),
                .first_bias = 1,
                .biases = static_cast<int>(biases.size()) - 1,
                .temperature = settings.value("temperature", 1.0F),
                .top_k = settings.value("top_k", 0),
                .top_p = settings.value("top_p", 1.0F),
                .min_p = settings.value("min_p", 0.0F),
                .top_logprobs = given.expected("top").at("width"),
                .first_mask_word = settings.contains("allowed") ? 1 : op::kNoMask});
    for (int seed = 0; seed < draws; ++seed) {
        picks[seed].seed = seed;
    }
    const auto output = given.backend.allocate<op::Picked>(draws);
    given.backend.run(op::Sample{given.batch(), logits, given.backend.constant(picks, 1),
                                 given.backend.constant(biases, 1), given.ints("history"), output,
                                 given.backend.constant(masks, 1)});
    return given.backend.download(output);
}

/// Gumbel-max, as a race of exponential times.
TokenId draw_from(const std::vector<float>& probabilities, const CounterRng& noise) {
    TokenId winner = 0;
    double best = 0;
    for (TokenId id = 0; id < std::ssize(probabilities); ++id) {
        if (const double speed = probabilities[id] / -std::log(noise.uniform(id)); speed > best) {
            best = speed;
            winner = id;
        }
    }
    return winner;
}

/// PyTorch gives the probabilities. With our noise, those decide each draw exactly.
void check_sample(const Recorded& given) {
    constexpr int kDraws = 300;  // enough to draw a token that should have been cut off
    const std::vector<op::Picked> picked = sample_with_seeds(given, kDraws);

    const Json& pick = given.args.at("pick");
    const int position = values_of<int>(given.args.at("positions")).at(pick.at("row").get<int>());
    const std::vector<float> probabilities = values_of(given.expected("probabilities"));
    const std::vector<float> logprobs = values_of(given.expected("logprobs"));
    for (int seed = 0; seed < kDraws; ++seed) {
        const TokenId drawn = draw_from(probabilities, CounterRng(seed).fork(0).fork(position));
        const TokenLogprob token = picked[seed].token;
        ASSERT_EQ(token.id, pick.value("target", drawn)) << "seed " << seed;
        ASSERT_NEAR(token.logprob, logprobs[token.id], kFloat32Rounding);
    }

    const std::vector<TokenId> top = values_of<TokenId>(given.expected("top"));
    for (std::size_t place = 0; place < top.size(); ++place) {
        EXPECT_EQ(picked[0].top[place].id, top[place]);
        EXPECT_NEAR(picked[0].top[place].logprob, logprobs[top[place]], kFloat32Rounding);
    }
}

std::vector<op::Picked> picked_tokens(const Recorded& given) {
    std::vector<op::Picked> picked;
    for (const TokenId id : values_of<TokenId>(given.args.at("picked"))) {
        picked.push_back({.token = {id}});
    }
    return picked;
}

void check_keep_samples(const Recorded& given) {
    const std::vector<int> request_slots = values_of<int>(given.args.at("request_slots"));
    const std::vector<TokenId> targets = values_of<TokenId>(given.args.at("targets"));
    std::vector<op::Pick> picks(targets.size());
    for (std::size_t i = 0; i < picks.size(); ++i) {
        picks[i] = {.target = targets[i], .request_slot = request_slots[i]};
    }
    const Ints last_sampled = given.ints("last_sampled");
    given.backend.run(op::KeepSamples{given.backend.constant(picks, 1),
                                      given.backend.constant(picked_tokens(given), 1),
                                      last_sampled});
    given.expect("last_sampled", last_sampled);
}

void check_accept(const Recorded& given) {
    const std::vector<int> fields = values_of<int>(given.args.at("chains"));
    std::vector<op::Chain> chains;
    for (std::size_t i = 0; i < fields.size(); i += 3) {
        chains.push_back({fields[i], fields[i + 1], fields[i + 2]});
    }
    const std::vector<int> finite = values_of<int>(given.args.at("finite"));
    std::vector<op::Picked> picked = picked_tokens(given);
    for (std::size_t i = 0; i < picked.size(); ++i) {
        picked[i].finite = finite[i] != 0;
    }

    const op::Accept args = {.chains = given.backend.constant(chains, 1),
                             .batch = given.batch(),
                             .tokens = given.ints("tokens"),
                             .picked = given.backend.constant(picked, 1),
                             .last_rows = given.room<std::int32_t>("last_rows"),
                             .next_tokens = given.room<TokenId>("next_tokens"),
                             .next_positions = given.room<std::int32_t>("next_positions")};
    given.backend.run(args);
    given.expect("last_rows", args.last_rows);
    given.expect("next_tokens", args.next_tokens);
    given.expect("next_positions", args.next_positions);
}

struct RecordedOp {
    const char* name;
    void (*check)(const Recorded&);
};

constexpr auto kRecordedOps = std::to_array<RecordedOp>({
    {"StageTokens", check_stage_tokens},
    {"RecallTokens", check_recall_tokens},
    {"Embed", check_embed},
    {"Sum", check_sum},
    {"RmsNorm", check_rms_norm},
    {"LayerNorm", check_layer_norm},
    {"Linear", check_linear},
    {"HeadLinear", check_head_linear},
    {"RopeAngles", check_rope_angles},
    {"Rotate", check_rotate},
    {"Gate", check_gate},
    {"DeltaRule", check_delta_rule},
    {"Store", check_store},
    {"LocateEntries", check_locate_entries},
    {"Pool", check_pool},
    {"ListKeys", check_list_keys},
    {"WriteStreams", check_write_streams},
    {"ReadStreams", check_read_streams},
    {"SelectKeys", check_select_keys},
    {"Attend", check_attend},
    {"Route", check_route},
    {"FeedForward", check_feed_forward},
    {"GatherRows", check_gather_rows},
    {"Sample", check_sample},
    {"KeepSamples", check_keep_samples},
    {"Accept", check_accept},
});

static_assert(kRecordedOps.size() + 1 == std::variant_size_v<AnyOp>,
              "every op but ReadClock has expected values from tools/op_fixtures");

class OpsAndPyTorch : public testing::TestWithParam<RecordedOp> {};

TEST_P(OpsAndPyTorch, Agree) {
    static const Json fixture = read_json_file("tests/fixtures/ops.json");
    const Json& cases = fixture.at(GetParam().name);
    ASSERT_FALSE(cases.empty());

    const auto check_on = [&](const std::unique_ptr<Backend>& backend) {
        SCOPED_TRACE(backend->describe());
        backend->reserve(kCaseLimits);
        for (const Json& one : cases) {
            SCOPED_TRACE(one.at("name").get<std::string>());
            GetParam().check({*backend, one});
        }
    };
    check_on(make_reference_backend());
    for (const Kernels* kernels : kernels_under_test()) {
        check_on(make_cpu_backend(*kernels, 2));
    }
}

INSTANTIATE_TEST_SUITE_P(Recorded, OpsAndPyTorch, testing::ValuesIn(kRecordedOps),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace
}  // namespace halfbyte
