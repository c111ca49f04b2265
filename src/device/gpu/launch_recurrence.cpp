#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

// With more of them on a compute unit, narrow blocks wait for its shared memory.
constexpr int kMostNarrowBlocksOfUnit = 4;

Rows in_wide_pieces(const Floats& tensor) {
    ensure(tensor.format == Encoding::f32 || tensor.format == Encoding::bf16,
           "a recurrent layer's activations are float32 or BF16");
    return in_pieces(tensor);
}

Rows value_for_each_head(const Floats& tensor) {
    ensure(tensor.format == Encoding::f32, "a head's strength or lone decay is float32");
    return rows_of(tensor.split_heads(tensor.width));
}

DeltaTokens delta_tokens(const op::DeltaRule& args) {
    const int heads = args.values.input.heads;
    const int taps = args.keys.taps.rows;
    check_limit("taps in a convolution", taps, kMostTaps);
    for (const int width : {args.keys.input.width, args.values.input.width}) {
        check_limit("values in a recurrent head", width, kMostRecurrentWidth);
        if (width % kPiece != 0) {
            fail(
                "the GPU kernels take recurrent heads in multiples of {} values, but the model's "
                "have {}",
                kPiece, width);
        }
    }
    ensure((args.recent.offset | args.recent.row_stride | args.recent.head_stride) % 4 == 0,
           "each recent token is aligned to 16 bytes");

    int recent_columns = 0;
    const auto next_input = [&](const Rows& rows, int own_heads, const Floats& own_taps = {}) {
        recent_columns += rows.width;
        return TokenInput{.rows = rows,
                          .width = rows.width / own_heads,
                          .group = heads / own_heads,
                          .first_recent = recent_columns - rows.width,
                          .taps = address_of(own_taps),
                          .tap_stride = static_cast<int>(own_taps.row_stride)};
    };
    const auto convolved = [&](const op::Convolved& part) {
        return next_input(in_wide_pieces(part.input), part.input.heads, part.taps);
    };
    const Rows decays = args.decays.width == heads ? value_for_each_head(args.decays)
                                                   : in_wide_pieces(args.decays.split_heads(heads));
    const int most_behind = args.recent.heads - (taps - 1);

    return {.positions = args.positions,
            .runs = args.runs,
            .inputs = {convolved(args.queries), convolved(args.keys), convolved(args.values),
                       next_input(decays, heads)},
            .strengths = next_input(value_for_each_head(args.strengths), heads),
            .taps = taps,
            .decay_bias = address_of(args.decay_bias),
            .log_rates = address_of(args.log_rates),
            .floor = args.floor,
            .matrices = args.matrices,
            .recent = args.recent,
            .output = in_wide_pieces(args.output),
            .slots = args.positions.rows + args.runs.rows * most_behind,
            .most_behind = most_behind};
}

/// Wide blocks do less work and keep more of the states in flight. Narrow ones take less time for
/// each token, which is what counts when a prompt has too few heads to fill the chip.
bool takes_narrow_blocks(const DeltaTokens& args, const DeviceInfo& device) {
    const int width = args.inputs[kValuePart].width;
    const bool has_prompt = args.positions.rows > args.runs.rows * args.recent.heads;
    const int blocks = args.heads * width / kNarrowBlock.columns();
    return width % kWideBlock.columns() != 0 ||
           (has_prompt && blocks <= kMostNarrowBlocksOfUnit * device.compute_units);
}

}  // namespace

void launch(Device& device, const op::Gate& args) {
    const Floats& input = args.input;
    device.launch(Kernel::gate, {divide_up(input.rows * input.heads, kThreads / kVectorLanes)},
                  GateHeads{in_wide_pieces(input), in_wide_pieces(args.gates),
                            in_wide_pieces(args.output), address_of(args.weight), args.epsilon,
                            args.function, input.rows, input.heads, input.width});
}

void launch(Device& device, const op::DeltaRule& args) {
    if (args.runs.rows == 0) {
        return;
    }
    DeltaTokens tokens = delta_tokens(args);

    // The heads that share a key go together, since the first of them replaces it in `recent`.
    const int group = tokens.inputs[kKeyPart].group;
    const std::size_t group_floats = std::size_t{kPreparedFloats} * tokens.slots * group;
    const std::size_t room = group_floats + std::size_t{kStageTokens} * kPreparedFloats;
    Workspace workspace = device.workspace();
    const int groups = workspace.rows_that_fit(args.keys.input.heads, sizeof(float) * room);
    tokens.prepared = workspace.take<float>(groups * room);

    const int heads = args.values.input.heads;
    for (; tokens.first_head < heads; tokens.first_head += tokens.heads) {
        tokens.heads = std::min(groups * group, heads - tokens.first_head);
        const int heads_of_wave = lanes_of(device.info().chip) / kVectorLanes;
        device.launch(Kernel::prepare_tokens,
                      {tokens.slots, divide_up(tokens.heads, heads_of_wave)}, tokens);

        const bool narrow = takes_narrow_blocks(tokens, device.info());
        const int blocks = args.values.input.width / (narrow ? kNarrowBlock : kWideBlock).columns();
        device.launch(narrow ? Kernel::delta_rule_narrow : Kernel::delta_rule_wide,
                      {tokens.heads, blocks + 1, args.runs.rows}, tokens);
    }
}

}  // namespace halfbyte::gpu
