#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

Kernel scoring_kernel(const IndexKeys& args, Chip chip) {
    using enum Kernel;
    if (chip != Chip::sm_90) {
        return score_keys;
    }
    if (args.queries.heads <= 32) {
        return args.keys.fp8 ? score_keys_fp8_32 : score_keys_bf16_32;
    }
    return args.keys.fp8 ? score_keys_fp8_64 : score_keys_bf16_64;
}

}  // namespace

void launch(Device& device, const op::SelectKeys& args) {
    launch(device, op::RotateAndSelect{.select = args});
}

void launch(Device& device, const op::RotateAndSelect& both) {
    const op::SelectKeys& args = both.select;
    check_limit("heads in the indexer", args.queries.heads, kMostIndexHeads);
    check_limit("values in a key of the indexer", args.queries.width, kMostIndexWidth);
    const int context = most_keys(device, args.batch);
    const int most = device.workspace().rows_that_fit(
        std::min(args.batch.rows(), kMostBlocksInYAndZ), sizeof(float) * context);

    for (int first = 0; first < args.batch.rows(); first += most) {
        const int rows = std::min(most, args.batch.rows() - first);
        const IndexKeys some = {.batch = steady(args.batch.row_range(first, rows)),
                                .queries = queries_of(args.queries, both.rotate, first),
                                .head_weights = args.head_weights.row_range(first, rows),
                                .keys = view_of(args.keys),
                                .scores = device.workspace().tensor<float>(rows, context),
                                .selected = args.selected.row_range(first, rows)};

        // So many rows are mostly a prompt's, and on NVIDIA's chips only one in eight has work.
        const Chip chip = device.info().chip;
        const int sharing = chip == Chip::sm_90 && rows > 16 ? kSharedRows : 1;
        const int blocks = std::clamp(4 * device.info().compute_units / (rows / sharing), 1,
                                      divide_up(context, kThreads));
        device.launch(scoring_kernel(some, chip), {blocks, rows}, some);
        device.launch(Kernel::select_keys, {rows}, some);
    }
}

}  // namespace halfbyte::gpu
