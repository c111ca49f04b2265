#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {

void launch(Device& device, const op::LocateEntries& args) {
    device.launch(Kernel::locate_entries, {divide_up(args.batch.rows(), kThreads)}, args);
}

void launch(Device& device, const op::Pool& args) {
    const PoolEntries pool = {.batch = args.batch,
                              .values = view_of(args.values),
                              .gates = view_of(args.gates),
                              .heads = args.values.shape.heads,
                              .bias = args.bias,
                              .output = in_pieces(args.output)};
    check_float_pieces(args.bias);
    ensure(!pool.values.fp8 && !pool.gates.fp8, "a GPU pools BF16");
    const int lanes = args.output.width / kPiece * kPoolingLanes;
    device.launch(Kernel::pool_entries, {args.batch.rows(), divide_up(lanes, kThreads)}, pool);
}

void launch(Device& device, const op::ListKeys& args) {
    // A list is often far shorter than its room, so many rows do not get a thread for each slot.
    constexpr int kBlocksOfUnit = 8;
    const int rows = args.batch.rows();
    const int blocks =
        std::min(divide_up(args.slots.width, kThreads),
                 divide_up(kBlocksOfUnit * device.info().compute_units, std::max(rows, 1)));
    device.launch(Kernel::list_keys, {rows, blocks}, ListKeys{args, blocks});
}

}  // namespace halfbyte::gpu
