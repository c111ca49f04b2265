#include <algorithm>

#include "device/gpu/gpu_backend.h"
#include "device/gpu/launching.h"

namespace halfbyte {
namespace {

gpu::Kernel scoring_kernel(const gpu::IndexKeys& args, gpu::Chip chip) {
    using enum gpu::Kernel;
    if (chip != gpu::Chip::sm_90) {
        return score_keys;
    }
    if (args.queries.heads <= 32) {
        return args.keys.fp8 ? score_keys_fp8_32 : score_keys_bf16_32;
    }
    return args.keys.fp8 ? score_keys_fp8_64 : score_keys_bf16_64;
}

}  // namespace

void GpuBackend::run(const op::SelectKeys& args) {
    gpu::check_limit("heads in the indexer", args.queries.heads, gpu::kMostIndexHeads);
    gpu::check_limit("values in a key of the indexer", args.queries.width, gpu::kMostIndexWidth);
    const int context = limits_.context_length;
    const int most = device_.workspace().rows_that_fit(
        std::min(args.batch.rows(), gpu::kMostBlocksInYAndZ), sizeof(float) * context);

    for (int first = 0; first < args.batch.rows(); first += most) {
        const int rows = std::min(most, args.batch.rows() - first);
        const gpu::IndexKeys some = {.batch = gpu::some_rows(args.batch, first, rows),
                                     .queries = gpu::in_pieces(args.queries).row_range(first, rows),
                                     .head_weights = args.head_weights.row_range(first, rows),
                                     .keys = gpu::view_of(args.keys),
                                     .scores = device_.workspace().tensor<float>(rows, context),
                                     .selected = args.selected.row_range(first, rows)};

        // So many rows are mostly a prompt's, and on NVIDIA's chips only one in eight has work.
        const gpu::Chip chip = device_.info().chip;
        const int sharing = chip == gpu::Chip::sm_90 && rows > 16 ? gpu::kSharedRows : 1;
        device_.launch(scoring_kernel(some, chip),
                       {blocks_to_fill(rows / sharing, divide_up(context, gpu::kThreads)), rows},
                       some);
        device_.launch(gpu::Kernel::select_keys, {rows}, some);
    }
}

}  // namespace halfbyte
