#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

struct AttendKernel {
    Kernel kernel;
    int heads;   // of a block
    int blocks;  // that fill the device
};

AttendKernel choose_kernel(const AttendKeys& args, const DeviceInfo& device) {
    if (device.chip != Chip::sm_90) {
        return {Kernel::attend, kTile, device.compute_units};
    }
    const int blocks = 2 * device.compute_units;
    const bool is_usual_latent = args.first_value == 0 && args.first.width == kMostValueWidth &&
                                 args.queries.width == kMostCachedWidth && !args.second.fp8;
    if (!is_usual_latent) {
        const bool narrow = args.first.staged_bytes() + args.second.staged_bytes() <=
                            token_room(TokenLayout::narrow);
        return {narrow ? Kernel::attend_narrow_8 : Kernel::attend_wide_8, 8, blocks};
    }

    // With 32 heads a block, keys are read and unpacked less often, by fewer and slower blocks.
    const bool fp8 = args.first.fp8;
    const Kernel for_many = fp8 ? Kernel::attend_latent_fp8_32 : Kernel::attend_latent_bf16_32;
    constexpr int kUsualSplits = 8;  // those of 2,048 selected keys
    const int blocks_of_8_heads =
        args.batch.rows() * divide_up(args.queries.heads, 8) * kUsualSplits;
    if (args.shared_heads > 16 && blocks_of_8_heads > blocks && can_run(device, for_many)) {
        return {for_many, 32, device.compute_units};
    }
    return {fp8 ? Kernel::attend_latent_fp8_8 : Kernel::attend_latent_bf16_8, 8, blocks};
}

void attend_in_one_grid(Device& device, const op::RotateAndAttend& both, int first, int rows) {
    const op::Attend& args = both.attend;
    const bool is_latent = args.keys.front().memory == args.values.memory;
    ensure(args.keys.size() == (is_latent ? 2 : 1), "a token has two cached vectors");
    const int cached_heads = args.values.shape.heads;
    AttendKeys attend = {.batch = steady(args.batch.row_range(first, rows)),
                         .queries = queries_of(args.queries, both.rotate, first),
                         .first = view_of(args.keys.front()),
                         .second = view_of(is_latent ? args.keys.back() : args.values),
                         .first_value = is_latent ? 0 : args.queries.width,
                         .value_width = args.output.width,
                         .shared_heads = args.queries.heads / cached_heads,
                         .selected = args.selected ? args.selected.row_range(first, rows) : Ints{},
                         .scale = args.scale,
                         .output = in_pieces(args.output.row_range(first, rows))};
    check_limit("values in a cached key and value", attend.first.width + attend.second.width,
                kMostCachedWidth);
    check_limit("values in a cached value", args.output.width, kMostValueWidth);

    // With too few rows to fill the device, their splits are spread over it.
    const int most_splits =
        divide_up(args.selected ? args.selected.width : most_keys(device, args.batch), kSplitKeys);
    const auto [kernel, heads, blocks] = choose_kernel(attend, device.info());
    const int head_tiles = cached_heads * divide_up(attend.shared_heads, heads);
    const std::size_t split_floats =
        std::size_t{1} * rows * args.queries.heads * most_splits * (args.output.width + kSplitTail);
    const bool spreads = most_splits > 1 && rows * head_tiles < blocks &&
                         device.workspace().has_room_for(sizeof(float) * split_floats);
    if (!spreads) {
        device.launch(kernel, {1, head_tiles, rows}, attend);
        return;
    }
    attend.splits = device.workspace().take<float>(split_floats);
    attend.most_splits = most_splits;
    const int across =
        std::clamp(4 * device.info().compute_units / (rows * head_tiles), 1, most_splits);
    device.launch(kernel, {across, head_tiles, rows}, attend);
    device.launch(Kernel::merge_splits, {rows, args.queries.heads}, attend);
}

}  // namespace

void launch(Device& device, const op::Attend& args) {
    launch(device, op::RotateAndAttend{.attend = args});
}

void launch(Device& device, const op::RotateAndAttend& args) {
    const int rows = args.attend.batch.rows();
    for (int first = 0; first < rows; first += kMostBlocksInYAndZ) {
        attend_in_one_grid(device, args, first, std::min(kMostBlocksInYAndZ, rows - first));
    }
}

}  // namespace halfbyte::gpu
