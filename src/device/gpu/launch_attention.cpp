#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/gpu_backend.h"
#include "device/gpu/launching.h"

namespace halfbyte {
namespace {

using gpu::Kernel;

struct AttendKernel {
    Kernel kernel;
    int heads;   // of a block
    int blocks;  // that fill the device
};

AttendKernel choose_kernel(const gpu::AttendKeys& args, const gpu::DeviceInfo& device) {
    if (device.chip != gpu::Chip::sm_90) {
        return {Kernel::attend, gpu::kTile, device.compute_units};
    }
    const int blocks = 2 * device.compute_units;
    const bool is_usual_latent = args.first_value == 0 &&
                                 args.first.width == gpu::kMostValueWidth &&
                                 args.queries.width == gpu::kMostCachedWidth && !args.second.fp8;
    if (!is_usual_latent) {
        const bool narrow = args.first.staged_bytes() + args.second.staged_bytes() <=
                            token_room(gpu::TokenLayout::narrow);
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

}  // namespace

void GpuBackend::run(const op::Attend& args) {
    for (int first = 0; first < args.batch.rows(); first += gpu::kMostBlocksInYAndZ) {
        const int rows = std::min(gpu::kMostBlocksInYAndZ, args.batch.rows() - first);
        op::Attend some = args;
        some.batch = gpu::some_rows(args.batch, first, rows);
        some.queries = args.queries.row_range(first, rows);
        some.selected = args.selected ? args.selected.row_range(first, rows) : Ints{};
        some.output = args.output.row_range(first, rows);
        attend_in_one_grid(some);
    }
}

void GpuBackend::attend_in_one_grid(const op::Attend& args) {
    const bool is_latent = args.keys.front().memory == args.values.memory;
    ensure(args.keys.size() == (is_latent ? 2 : 1), "a token has two cached vectors");
    const int cached_heads = args.values.shape.heads;
    gpu::AttendKeys attend = {.batch = args.batch,
                              .queries = gpu::in_pieces(args.queries),
                              .first = gpu::view_of(args.keys.front()),
                              .second = gpu::view_of(is_latent ? args.keys.back() : args.values),
                              .first_value = is_latent ? 0 : args.queries.width,
                              .shared_heads = args.queries.heads / cached_heads,
                              .selected = args.selected,
                              .scale = args.scale,
                              .output = args.output};
    gpu::check_limit("values in a cached key and value", attend.first.width + attend.second.width,
                     gpu::kMostCachedWidth);
    gpu::check_limit("values in a cached value", args.output.width, gpu::kMostValueWidth);

    // With too few rows to fill the device, their splits are spread over it.
    const int rows = args.batch.rows();
    const int most_splits =
        divide_up(args.selected ? args.selected.width : limits_.context_length, gpu::kSplitKeys);
    const auto [kernel, heads, blocks] = choose_kernel(attend, device_.info());
    const int head_tiles = cached_heads * divide_up(attend.shared_heads, heads);
    const std::size_t split_floats = std::size_t{1} * rows * args.queries.heads * most_splits *
                                     (args.output.width + gpu::kSplitTail);
    const bool spreads = most_splits > 1 && rows * head_tiles < blocks &&
                         device_.workspace().has_room_for(sizeof(float) * split_floats);
    if (!spreads) {
        device_.launch(kernel, {1, head_tiles, rows}, attend);
        return;
    }
    attend.splits = device_.workspace().take<float>(split_floats);
    attend.most_splits = most_splits;
    device_.launch(kernel, {blocks_to_fill(rows * head_tiles, most_splits), head_tiles, rows},
                   attend);
    device_.launch(Kernel::merge_splits, {rows, args.queries.heads}, attend);
}

}  // namespace halfbyte
