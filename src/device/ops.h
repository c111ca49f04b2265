#pragma once

// The arguments of every op, here or in the last three of these headers. The reference back end
// defines what each computes.

#include <array>
#include <limits>
#include <span>
#include <variant>

#include "base/rope.h"
#include "base/sampling.h"
#include "device/batch.h"
#include "device/cache.h"
#include "device/pool_ops.h"
#include "device/recurrent_ops.h"
#include "device/stream_ops.h"

namespace halfbyte {

namespace op {

/// Ranks that all run an op together, and exchange what it needs inside its kernel. An op has any
/// only if their `Communicator` is direct.
struct Peers {
    int first = 0;
    int count = 1;

    /// If they are several attention groups: the rows of each. An addend then has all of those, and
    /// a rank gets the sum of its own group's.
    std::span<const int> group_rows;
};

/// A negative token, -1 - s, is replaced with the last sample of request slot s. Every token but
/// a read-only row's is then recorded in `history`.
struct StageTokens {
    Batch batch;
    Ints tokens;
    Ints last_sampled;  // a row for each request slot
    Ints history;       // a row for each slot of the cache
};

/// Reads back the token that was recorded at each row's position.
struct RecallTokens {
    Batch batch;
    Ints history;
    Ints tokens;
};

/// The table's rows are for the tokens from `first_token`. Any other token gets zeros.
struct Embed {
    const Matrix* table = nullptr;
    Ints tokens;
    Floats output;
    TokenId first_token = 0;
    float scale = 1;
};

/// Adds the parts in their order, in float32, and rounds the sum to their format. A lone part is
/// copied bit for bit. With `peers`, each of those gives one part.
struct Sum {
    std::span<const Floats> parts;
    Floats output;
    Peers peers;
};

/// Room beside a norm's output, of the same shape. A back end may leave the output there once more,
/// converted for products with matrices in the format of `like`, and need not convert it for each.
struct Converted {
    Floats room;
    const Matrix* like = nullptr;  // without one, nothing is there
};

/// Normalises each head. With `addends`, which are the ranks' parts of an all-reduce, it first adds
/// their `Sum` to `input` in place; `output` is then not `input`.
struct RmsNorm {
    Floats input;
    std::span<const Floats> addends;
    Floats weight;
    float epsilon = 0;
    Floats output;
    Converted converted;
    Peers peers;
};

struct LayerNorm {
    Floats values;
    Floats weight;
    Floats bias;
    float epsilon = 0;
};

struct Linear {
    Floats input;
    const Matrix* matrix = nullptr;
    Floats bias;  // optional
    Floats output;
    Converted converted;  // the input
};

/// Multiplies each head by a matrix of its own.
struct HeadLinear {
    Floats input;
    std::span<const Matrix* const> matrices;
    Floats output;
};

/// For each row, the cosine of every frequency at its position, and then every sine.
struct RopeAngles {
    Ints positions;
    Floats frequencies;
    float magnitude = 1;
    Floats output;
};

/// `output` may be `input`.
struct Rotate {
    Floats input;
    Floats angles;
    RopePairing pairing = RopePairing::halves;
    Floats output;
    bool backwards = false;
};

enum class GateFunction { sigmoid, silu };

/// Multiplies each value by the function of its gate. With `weight`, each head gets an RMS norm
/// first. `output` may be `input`.
struct Gate {
    Floats input;
    Floats gates;
    GateFunction function = GateFunction::sigmoid;
    Floats weight;
    float epsilon = 0;
    Floats output;
};

/// Rounds each row into the cache slot of its position.
struct Store {
    Batch batch;
    Floats values;
    Cache cache;
};

/// The indexer. A key scores the sum over heads of weight * max(0, query . key). A row gets the
/// cache slots of the best `selected.width` of the keys that it sees, in the order of their
/// positions; ties go to the earlier. A row that stands just before the first key sees none.
struct SelectKeys {
    Batch batch;
    Floats queries;
    Floats head_weights;
    Cache keys;
    Ints selected;
    Peers peers;  // which all have these rows and keys, and so may divide the work

    bool gives_positions = false;  // instead of slots
};

/// Causal softmax attention. Query heads are divided evenly among the cache's heads.
struct Attend {
    Batch batch;
    Floats queries;
    std::span<const Cache> keys;  // a key is these vectors end to end
    Cache values;
    Ints selected;  // optional: only the keys in these slots are read
    float scale = 1;
    Floats output;

    Ints counts;     // optional: how many of a row's `selected` are set
    int window = 0;  // if not 0, a row sees only so many keys, up to its own. Not with `selected`
    Floats sinks;    // optional: a row with one more logit for each head, unscaled and of no value
};

inline constexpr int kNoExpert = -1;

/// What makes a router's scores of its logits.
enum class Scoring { softmax, sigmoid, root_of_softplus };

/// Chooses `experts.width` experts a row, in rising order; ties go to the lower.
struct Route {
    Floats logits;
    Scoring scoring = Scoring::softmax;
    Floats bias;  // optional: added to the scores for the choice, but not for the weights
    int groups = 1;
    int top_groups = 1;
    bool normalize = true;
    float scale = 1;
    Ints experts;
    Floats weights;
    Ints load;     // optional: a row with a count for each expert, which every choice raises
    Ints padding;  // optional: not zero for a row whose choices are all `kNoExpert`

    // Optional: a row's experts are then its token's row of the table, which is in rising order.
    Ints table;
    Ints tokens;
};

/// gate * sigmoid(steepness * gate) * (up + offset), once the gate is clamped from above and the
/// up projection on both sides.
struct Swiglu {
    float limit = std::numeric_limits<float>::infinity();
    float steepness = 1;
    float offset = 0;
};

/// down(swiglu(gate(x), up(x)))
struct Mlp {
    const Matrix* gate = nullptr;
    const Matrix* up = nullptr;
    const Matrix* down = nullptr;

    // Optional. The MLPs of one op have the same ones.
    Floats gate_bias;
    Floats up_bias;
    Floats down_bias;
};

/// The weighted sum of each row's experts in rising order, plus `shared`. A dense layer has only
/// `shared`.
struct FeedForward {
    Floats input;
    std::span<const Mlp> experts;
    Ints chosen;
    Floats weights;
    const Mlp* shared = nullptr;
    Floats output;
    Converted converted;  // the input

    // Under expert parallelism, `experts` is one of several sets. A choice outside it adds nothing.
    int expert_set = 0;
    int expert_sets = 1;

    /// Only the next op reads `output`: an `RmsNorm` or a `PassStreams`, as its one addend. A back
    /// end may then leave the adding of the experts to that.
    bool feeds_norm = false;

    Swiglu swiglu;
    Floats shared_gate;  // optional: a logit for each row, whose sigmoid weights `shared`

    int first_expert() const { return expert_set * static_cast<int>(experts.size()); }
};

inline constexpr int kNoRow = -1;

struct GatherRows {
    Floats input;
    Ints rows;
    Floats output;
    Ints output_rows;  // optional: where each goes, or `kNoRow`
};

inline constexpr TokenId kNoTarget = -1;
inline constexpr int kNoRequestSlot = -1;
inline constexpr int kNoMask = -1;

/// What to do with one row of logits: `Sampling`, made flat for a device.
struct Pick {
    int row = 0;                 // of the batch
    TokenId target = kNoTarget;  // score this token instead of sampling one
    int request_slot = 0;  // the row of `last_sampled` that gets a sample, or `kNoRequestSlot`
    int prompt_length = 0;

    float repetition_penalty = 1;
    float frequency_penalty = 0;
    float presence_penalty = 0;
    int first_bias = 0;
    int biases = 0;
    float temperature = 1;
    int top_k = 0;
    float top_p = 1;
    float min_p = 0;
    std::uint64_t seed = 0;
    int choice = 0;
    int top_logprobs = 0;

    /// Token t may be sampled only if bit t % 32 of word `first_mask_word + t / 32` of the masks is
    /// set. This applies after penalties and bias, and leaves log-probabilities as they are.
    int first_mask_word = kNoMask;
};

struct Picked {
    bool finite = true;
    TokenLogprob token;
    std::array<TokenLogprob, kMaxTopLogprobs> top;
};

/// Samples or scores a token for each row of `logits`.
struct Sample {
    Batch batch;
    Floats logits;
    Tensor<Pick> picks;
    Tensor<LogitBias> biases;
    Ints history;
    Tensor<Picked> output;
    Tensor<std::uint32_t> masks;

    // With these, `logits` are this rank's slice, and every rank gets the results. The slices lie
    // side by side in rank order, and what lies past `vocab_size` is padding.
    Peers peers;
    int vocab_size = 0;
};

/// Notes each sampled token in its request slot's row, where the next step finds it.
struct KeepSamples {
    Tensor<Pick> picks;
    Tensor<Picked> picked;
    Ints last_sampled;
};

/// A sequence's row with its last certain token, and the rows with drafts that follow it.
struct Chain {
    int first_row = 0;
    int first_pick = 0;
    int drafts = 0;
};

/// Follows each chain for as long as a row's pick is the next row's token, and that row's is
/// finite.
struct Accept {
    Tensor<Chain> chains;
    Batch batch;
    Ints tokens;
    Tensor<Picked> picked;

    Ints last_rows;       // where each chain ends
    Ints next_tokens;     // what that row picked
    Ints next_positions;  // [step][chain]: the position of that token, plus the step
};

/// The device's time, in seconds from any fixed moment, when it reaches this op.
struct ReadClock {
    Tensor<double> output;
};

}  // namespace op

using AnyOp =
    std::variant<op::StageTokens, op::RecallTokens, op::Embed, op::Sum, op::RmsNorm, op::LayerNorm,
                 op::Linear, op::HeadLinear, op::RopeAngles, op::Rotate, op::Store, op::SelectKeys,
                 op::Attend, op::Route, op::FeedForward, op::GatherRows, op::Sample,
                 op::KeepSamples, op::Accept, op::ReadClock, op::Gate, op::DeltaRule,
                 op::LocateEntries, op::Pool, op::ListKeys, op::WriteStreams, op::ReadStreams>;

}  // namespace halfbyte
