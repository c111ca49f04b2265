#include <algorithm>
#include <limits>
#include <numbers>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

constexpr int kFirstArrivalCounter = 4096;

struct AttendKernel {
    Kernel kernel;
    int heads;   // of a block
    int blocks;  // that the device runs at once
};

AttendKernel choose_kernel(const AttendKeys& args, int splits, const DeviceInfo& device) {
    const bool fp8 = args.keys.fp8;
    const bool is_full = args.keys.width == kMostValueWidth &&
                         (args.rope.width == kMostRopeWidth || args.rope.width == 0);
    const Kernel for_full = fp8 ? Kernel::attend_latent_fp8 : Kernel::attend_latent;
    const Kernel for_any = fp8 ? Kernel::attend_fp8 : Kernel::attend;
    const Kernel kernel = is_full ? for_full : for_any;
    const Kernel for_grouped = fp8 ? Kernel::attend_grouped_fp8 : Kernel::attend_grouped;
    if (args.rope.width == 0 && std::max(args.keys.width, args.values.width) <= kMostGroupedWidth &&
        can_run(device, for_grouped)) {
        return {for_grouped, kTile, kGroupedBlocksOfUnit * device.compute_units};
    }
    if (device.chip != Chip::sm_90) {
        return {kernel, kTile, device.compute_units};
    }

    // With 32 heads a block, keys are read and widened less often, by fewer and slower blocks.
    const AttendKernel few = {kernel, 8, 2 * device.compute_units};
    const AttendKernel many = {fp8 ? Kernel::attend_latent_fp8_32 : Kernel::attend_latent_32, 32,
                               device.compute_units};
    const std::int64_t blocks_of_few =
        std::int64_t{splits} * args.batch.rows() * divide_up(args.queries.heads, few.heads);
    const bool takes_many = is_full && args.shared_heads > 2 * few.heads &&
                            blocks_of_few > few.blocks && can_run(device, many.kernel);
    return takes_many ? many : few;
}

/// The blocks that should share the splits of each of `tiles`, for all to end soonest.
int choose_sharers(int tiles, int splits, int blocks_at_once) {
    // In the time that a split takes.
    constexpr double kStart = 1;
    constexpr double kMerge = 0.5;
    const auto time_of = [&](int sharers) {
        return divide_up(tiles * sharers, blocks_at_once) *
               (divide_up(splits, sharers) + kStart + (sharers > 1 ? kMerge : 0));
    };

    constexpr int kMostRounds = 4;
    int best = 1;
    for (int sharers = 2; sharers <= std::min(splits, kMostRounds * blocks_at_once / tiles);
         ++sharers) {
        best = time_of(sharers) < time_of(best) ? sharers : best;
    }
    return best;
}

void check_attention(const AttendKeys& args, bool is_latent) {
    const Queries& queries = args.queries;
    const bool turns = queries.turning.width > 0;
    ensure(queries.values.encoding == Encoding::bf16 && args.output.encoding == Encoding::bf16 &&
               (!turns || queries.unturned.encoding == Encoding::bf16),
           "a GPU attends from BF16 to BF16");
    ensure(!turns || queries.first_turned >= args.keys.width,
           "a fused rotation is of the columns that meet the RoPE key");
    ensure(args.keys.fp8 == args.values.fp8 && !args.rope.fp8,
           "keys and values have one format, and RoPE keys are BF16");
    ensure(args.scale > 0, "the scale of attention is positive");

    if (is_latent) {
        check_limit("values in a cached latent", args.keys.width, kMostValueWidth);
        check_limit("values in a cached RoPE key", args.rope.width, kMostRopeWidth);
    } else {
        check_limit("values in a cached key or value", std::max(args.keys.width, args.values.width),
                    kMostValueWidth / 2);
    }
}

/// Whatever its position.
int most_keys_read(const op::Attend& args) {
    if (args.selected) {
        return args.selected.width;
    }
    return args.window > 0 ? args.window : std::numeric_limits<int>::max();
}

AttendKeys attend_keys_of(const op::RotateAndAttend& both, int first, int rows) {
    const op::Attend& args = both.attend;
    const bool is_latent =
        args.keys.front().memory == args.values.memory && args.values.shape.heads == 1;
    const bool has_rope_key = args.keys.size() > 1;
    ensure(args.keys.size() <= (is_latent ? 2 : 1), "only a latent of all heads has a RoPE key");

    const CacheView keys = view_of(args.keys.front());
    const AttendKeys attend = {
        .batch = args.batch.row_range(first, rows),
        .queries = queries_of(args.queries, both.rotate, first),
        .keys = keys,
        .rope = has_rope_key ? view_of(args.keys.back()) : CacheView{keys.data, keys.token_bytes},
        .values = view_of(args.values),
        .first_value = is_latent ? 0 : kMostValueWidth / 2,
        .shared_heads = args.queries.heads / args.values.shape.heads,
        .selected = args.selected ? args.selected.row_range(first, rows) : Ints{},
        .counts = args.counts ? args.counts.row_range(first, rows) : Ints{},
        .most_keys = most_keys_read(args),
        .sinks = address_of(args.sinks),
        .scale = args.scale * std::numbers::log2e_v<float>,
        .output = in_pieces(args.output.row_range(first, rows))};
    check_attention(attend, is_latent);
    return attend;
}

/// A list may have more keys than its row sees tokens.
int most_splits(const Device& device, const op::Attend& args) {
    const int keys = most_keys_read(args);
    return divide_up(args.selected ? keys : std::min(keys, most_keys(device, args.batch)),
                     kSplitKeys);
}

/// Rows too few to fill the device must share their splits among blocks, even if that takes turns.
int rows_in_grid(const Device& device, const op::Attend& args) {
    const int rows = args.batch.rows();
    const std::size_t row_bytes = sizeof(float) * args.queries.heads * most_splits(device, args) *
                                  (args.values.shape.width + kSplitTail);
    const bool takes_turns =
        rows < device.info().compute_units && device.workspace().has_room_for(row_bytes);
    return takes_turns ? device.workspace().rows_that_fit(rows, row_bytes) : kMostBlocksInYAndZ;
}

void attend_in_one_grid(Device& device, AttendKeys args, int splits) {
    const int rows = args.batch.rows();
    const auto [kernel, heads, blocks] = choose_kernel(args, splits, device.info());
    args.head_tiles = args.queries.heads / args.shared_heads * divide_up(args.shared_heads, heads);

    Workspace workspace = device.workspace();
    const std::size_t floats =
        std::size_t{1} * rows * args.queries.heads * splits * (args.values.width + kSplitTail);
    const int sharers = workspace.has_room_for(sizeof(float) * floats)
                            ? choose_sharers(rows * args.head_tiles, splits, blocks)
                            : 1;
    if (sharers > 1) {
        ensure(kFirstArrivalCounter + rows * args.queries.heads <= Device::kCounters,
               "only few rows are shared among blocks");
        args.splits = workspace.take<float>(floats);
        args.most_splits = splits;
        args.arrivals = device.counters() + kFirstArrivalCounter;
    }
    device.launch(kernel, {sharers, args.head_tiles, rows}, args);
}

}  // namespace

void launch(Device& device, const op::Attend& args) {
    launch(device, op::RotateAndAttend{.attend = args});
}

void launch(Device& device, const op::RotateAndAttend& args) {
    const int rows = args.attend.batch.rows();
    const int most = rows_in_grid(device, args.attend);
    for (int first = 0; first < rows; first += most) {
        attend_in_one_grid(device, attend_keys_of(args, first, std::min(most, rows - first)),
                           most_splits(device, args.attend));
    }
}

}  // namespace halfbyte::gpu
