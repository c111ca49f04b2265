#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

// Above this, a second meeting takes less time than sending whole rows to every rank.
constexpr int kMostRowsInOneRound = 16;

Parts parts_of(std::span<const Floats> tensors) {
    Parts parts;
    for (const Floats& tensor : tensors) {
        const Floats& first = tensors.front();
        ensure(tensor.row_stride == first.row_stride && tensor.head_stride == first.head_stride &&
                   tensor.format == first.format,
               "the parts of a sum are laid out alike");
        parts.first = rows_of(first);
        parts.data.at(parts.count++) = rows_of(tensor).data;
    }
    return parts;
}

/// One for each piece of a row. The order of a norm's sum therefore depends on the width alone.
int threads_for(int width, const Device& device) {
    return std::min(round_up(width / kPiece, lanes_of(device.info().chip)), kMostThreads);
}

void launch_with_peers(Device& device, const Normalize& norm, const Floats& part,
                       const op::Peers& peers, const ExpertResults& experts) {
    const std::span group_rows =
        peers.group_rows.empty() ? std::span(&part.rows, 1) : peers.group_rows;
    ReduceAndNormalize args = {.norm = norm,
                               .part = in_pieces(part),
                               .experts = experts,
                               .peers = device.mailboxes(peers),
                               .groups = static_cast<int>(group_rows.size()),
                               .most_rows = std::ranges::max(group_rows)};
    args.group_size = peers.count / args.groups;
    args.own_group = (args.peers.rank - peers.first) / args.group_size;
    for (std::size_t group = 0; group < group_rows.size(); ++group) {
        args.first_rows.at(group + 1) = args.first_rows[group] + group_rows[group];
    }

    const int threads = threads_for(norm.width, device);
    if (peers.count > 2 && args.group_size > 1 && args.most_rows > kMostRowsInOneRound) {
        args.slice = divide_up(norm.width / kPiece, args.group_size);
        args.rows_at_once =
            std::min(divide_up(args.most_rows, args.peers.blocks), threads / args.slice);
    }
    const int turns = divide_up(args.most_rows, std::max(args.rows_at_once, 1));
    device.launch(args.rows_at_once > 0 ? Kernel::scatter_reduce_norm : Kernel::reduce_norm,
                  {std::min(turns, args.peers.blocks)}, args, threads);
}

void launch_sum(Device& device, const Normalize& norm, const Floats& output,
                std::span<const Floats> parts, const op::Peers& peers,
                const ExpertResults& experts) {
    if (peers.count > 1) {
        launch_with_peers(device, norm, parts.front(), peers, experts);
    } else {
        device.launch(Kernel::rms_norm, {output.rows, output.heads},
                      AddAndNormalize{norm, parts_of(parts), experts},
                      threads_for(norm.width, device));
    }
}

}  // namespace

void launch(Device& device, const op::Sum& args, const ExpertResults& experts) {
    const Floats& output = args.output;
    const Floats& first = args.parts.front();
    const bool is_plain = first.format == output.format && output.heads == 1 &&
                          args.peers.count == 1 && experts.results.data == nullptr;
    if (is_plain && args.parts.size() == 1) {
        launch_copy(device, {.input = first.columns(0, output.width), .output = output},
                    output.rows);
    } else if (is_plain && output.format == Encoding::f32) {
        device.launch(Kernel::sum, {output.rows, divide_up(output.width, kThreads)},
                      SumParts{parts_of(args.parts), output});
    } else {
        launch_sum(device, {.input = in_pieces(output), .width = output.width}, output, args.parts,
                   args.peers, experts);
    }
}

void launch(Device& device, const op::RmsNorm& args, const Rows& encoded,
            const ExpertResults& experts) {
    launch_sum(device, normalize_of(args, encoded), args.output, args.addends, args.peers, experts);
}

}  // namespace halfbyte::gpu
