#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

Grid thread_for_each(int items) {
    return {divide_up(items, kThreads)};
}

Grid wave_for_each(int items, const Device& device) {
    return {divide_up(items, kThreads / lanes_of(device.info().chip))};
}

/// A wave must hold a value and its partner at once, since it may write over both.
void check_turned(const op::HeadSteps& steps) {
    check_limit("values that RoPE turns", steps.turned, kMostTurnedWidth);
    const bool parts_halves =
        steps.pairing == RopePairing::halves &&
        steps.first_turned % kMostTurnedWidth + steps.turned > kMostTurnedWidth;
    if (steps.first_turned % kPiece != 0 || parts_halves) {
        fail(
            "the GPU kernels turn values from a multiple of {}, and halves only between two "
            "multiples of {}, but the model's RoPE turns {} from column {}",
            kPiece, kMostTurnedWidth, steps.turned, steps.first_turned);
    }
}

HeadSteps kernel_steps(const op::HeadSteps& steps, const Floats& angles) {
    check_turned(steps);
    const bool is_cached = steps.cache.memory != nullptr;
    return {.values = in_pieces(steps.values),
            .output = is_cached ? Rows{} : in_pieces(steps.normed ? steps.normed : steps.values),
            .cache = is_cached ? view_of(steps.cache) : CacheView{},
            .weight = address_of(steps.weight),
            .bias = address_of(steps.bias),
            .epsilon = steps.epsilon,
            .turning = turning_of(angles, steps.turned, steps.pairing),
            .first_turned = steps.first_turned,
            .rows = steps.values.rows,
            .width = steps.values.width};
}

}  // namespace

void launch(Device& device, const op::StageTokens& args) {
    device.launch(Kernel::stage_tokens, thread_for_each(args.batch.rows()), args);
}

void launch(Device& device, const op::RecallTokens& args) {
    device.launch(Kernel::recall_tokens, thread_for_each(args.batch.rows()), args);
}

void launch(Device& device, const op::KeepSamples& args) {
    device.launch(Kernel::keep_samples, thread_for_each(args.picks.rows), args);
}

void launch(Device& device, const op::Accept& args) {
    device.launch(Kernel::accept, thread_for_each(args.chains.rows), args);
}

void launch(Device& device, const op::ReadClock& args) {
    device.launch(Kernel::read_clock, {}, args);
}

void launch(Device& device, const op::GatherRows& args) {
    launch_copy(device, args, args.rows.rows);
}

void launch_copy(Device& device, const op::GatherRows& args, int rows) {
    ensure(args.input.format == args.output.format, "rows are gathered as they are");
    const std::int64_t bytes = std::int64_t{args.input.width} * value_room(args.input.format);
    const auto blocks = static_cast<int>(divide_up<std::int64_t>(bytes, kCopiedBytes));
    device.launch(Kernel::copy_rows, {rows * blocks},
                  CopyRows{rows_of(args.input), args.rows, rows_of(args.output), args.output_rows,
                           bytes, blocks});
}

void launch(Device& device, const op::RopeAngles& args) {
    device.launch(Kernel::rope_angles, {args.positions.rows}, args);
}

void launch(Device& device, const op::LayerNorm& args) {
    launch(device,
           op::FinishHeads{.parts = {{{args.values, args.weight, args.bias, args.epsilon}}}});
}

void launch(Device& device, const op::Rotate& args) {
    const op::HeadSteps steps = {.values = args.input,
                                 .normed = args.output,
                                 .turned = args.input.width,
                                 .pairing = args.pairing};
    FinishHeads all = {
        .parts = {kernel_steps(steps, args.angles)}, .count = 1, .heads = args.input.heads};
    all.parts.front().turns_back = args.backwards;
    device.launch(Kernel::finish_heads, wave_for_each(args.input.rows * all.heads, device), all);
}

void launch(Device& device, const op::Store& args) {
    const op::HeadSteps steps = {.values = args.values.first_rows(args.batch.rows()),
                                 .cache = args.cache};
    launch(device, op::FinishHeads{.batch = args.batch, .parts = {steps}});
}

void launch(Device& device, const op::FinishHeads& args) {
    FinishHeads all = {.batch = args.batch};
    int rows = 0;
    for (const op::HeadSteps& steps : args.parts) {
        if (steps.values.rows > 0) {
            HeadSteps& part = all.parts.at(all.count++) = kernel_steps(steps, args.angles);
            part.first_head = all.heads;
            all.heads += steps.values.heads;
            rows = std::max(rows, part.rows);
        }
    }
    device.launch(Kernel::finish_heads, wave_for_each(rows * all.heads, device), all);
}

void launch(Device& device, const op::Route& args, const UseLists& lists) {
    check_limit("experts", args.logits.width, kMostExperts);
    device.launch(Kernel::route, wave_for_each(args.logits.rows, device), RouteRows{args, lists});
}

}  // namespace halfbyte::gpu
