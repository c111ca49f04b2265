#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

// In one launch, each row loads the projection for itself. More rows share those loads, and a block
// that arrived last would finish them all one after another, so they take a second launch.
constexpr int kMostRowsInOnePass = 8;

constexpr int kMostRowsOfGrid = 65535;  // along its second axis

/// Enough to make up for loading the projection, if that leaves blocks for all compute units.
int stream_rows_of_block(const Device& device, int rows, int slices) {
    constexpr int kBlocksOfUnit = 2;
    constexpr int kMostTurns = 8;
    const int turns =
        rows * slices / (kBlocksOfUnit * device.info().compute_units * kStreamTurnRows);
    return std::clamp(turns, 1, kMostTurns) * kStreamTurnRows;
}

Rows rows_after(Rows rows, int first) {
    rows.data = rows.data == nullptr ? nullptr : rows.data + first * rows.row_bytes;
    return rows;
}

PassStreams stream_rows(PassStreams args, int first, int count) {
    args.write = args.write.row_range(first, count);
    args.read = args.read.row_range(first, count);
    args.update = rows_after(args.update, first);
    args.norm.output = rows_after(args.norm.output, first);
    args.norm.encoded = rows_after(args.norm.encoded, first);
    return args;
}

void launch_steps(Device& device, PassStreams args) {
    const int rows = args.read.streams.rows;
    const bool has_slices = args.write.update || args.read.projection;
    const bool finishes = static_cast<bool>(args.read.output);

    if (has_slices && finishes && rows <= kMostRowsInOnePass) {
        args.rows_of_block = 1;
        args.arrivals = device.counters();
        device.launch(Kernel::pass_streams, {args.slices, rows}, args);
        return;
    }
    if (has_slices) {
        args.rows_of_block = stream_rows_of_block(device, rows, args.slices);
        device.launch(Kernel::project_streams, {args.slices, divide_up(rows, args.rows_of_block)},
                      args);
    }
    if (finishes) {
        device.launch(Kernel::pass_streams, {1, rows}, args);
    }
}

void launch_streams(Device& device, const op::WriteStreams& write, const op::ReadStreams& read,
                    const Normalize& norm) {
    const Floats& streams = read.streams;
    check_limit("streams", streams.heads, op::kMostStreams);
    check_limit("values in a stream", streams.width, kMostStreamSlices * kStreamSliceWidth);
    for (const Floats& tensor : {streams, read.projection, read.output}) {
        check_float_pieces(tensor);
    }

    PassStreams all = {.write = write,
                       .update = in_pieces(write.update ? write.update : streams),
                       .read = read,
                       .norm = norm,
                       .slices = divide_up(streams.width, kStreamSliceWidth)};
    Workspace room = device.workspace();
    const std::size_t row_sums = all.slices * kStreamSliceSums;
    const int at_once =
        room.rows_that_fit(std::min(streams.rows, kMostRowsOfGrid), sizeof(float) * row_sums);
    all.sums = room.take<float>(at_once * row_sums);
    for (int first = 0; first < streams.rows; first += at_once) {
        launch_steps(device, stream_rows(all, first, std::min(at_once, streams.rows - first)));
    }
}

}  // namespace

void launch(Device& device, const op::WriteStreams& args) {
    launch_streams(device, args, {.streams = args.streams}, {});
}

void launch(Device& device, const op::ReadStreams& args) {
    launch_streams(device, {}, args, {});
}

void launch(Device& device, const op::PassStreams& args, const Rows& encoded,
            const ExpertResults& experts) {
    const op::Sum& sum = args.sum;
    ensure(args.norm.input.memory == args.read.output.memory && args.norm.addends.empty(),
           "a fused norm is of the streams' sum");

    op::WriteStreams write = sum.parts.empty() ? op::WriteStreams{} : args.write;
    if (sum.parts.size() == 1 && sum.peers.count == 1 && experts.results.data == nullptr) {
        write.update = sum.parts.front();
    } else if (!sum.parts.empty()) {
        launch(device, sum, experts);
    }
    if (args.read.streams.rows > 0) {
        launch_streams(device, write, args.read, normalize_of(args.norm, encoded));
    }
}

}  // namespace halfbyte::gpu
