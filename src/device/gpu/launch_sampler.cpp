#include <algorithm>
#include <bit>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

/// By the width alone, since the order of a row's sums depends on them.
int sampler_threads(int width, const Device& device) {
    const auto pieces = static_cast<unsigned>(divide_up(width, kPiece));
    return std::clamp<int>(std::bit_ceil(pieces), lanes_of(device.info().chip),
                           kMostSamplerThreads);
}

/// An output head writes such rows. Any others are copied.
Floats in_rows_of_pieces(Device& device, const Floats& logits, Workspace& room) {
    if (logits.offset % kPiece == 0 && logits.row_stride % kPiece == 0) {
        return logits;
    }
    const Floats copy =
        room.tensor<float>(logits.rows, round_up(logits.width, kPiece)).columns(0, logits.width);
    launch(device, op::Sum{{&logits, 1}, copy});
    return copy;
}

}  // namespace

void launch(Device& device, const op::Sample& args) {
    const Mailboxes peers = device.mailboxes(args.peers);
    const int width = args.logits.width;
    const int padded_width = round_up(width, kPiece);
    const int vocab_size = args.vocab_size > 0 ? args.vocab_size : width;
    const TokenId first_token = (peers.rank - peers.first) * width;
    const int threads = sampler_threads(width, device);
    const int chunks = divide_up(width, threads * kPiece);

    const int most_rows = peers.count > 1 ? peers.blocks : args.logits.rows;
    const int at_once = device.workspace().rows_that_fit(
        most_rows, 2 * sizeof(float) * padded_width + std::size_t{kSummaryBytes} * chunks);

    for (int first = 0; first < args.logits.rows; first += at_once) {
        const int rows = std::min(at_once, args.logits.rows - first);
        Workspace room = device.workspace();
        const SampleRows some = {
            .logits = in_rows_of_pieces(device, args.logits.row_range(first, rows), room),
            .first_token = first_token,
            .tokens = std::clamp(vocab_size - first_token, 0, width),
            .chunks = chunks,
            .vocab_size = vocab_size,
            .picks = address_of(args.picks.row_range(first, rows)),
            .biases = address_of(args.biases),
            .masks = address_of(args.masks),
            .history = address_of(args.history),
            .output = address_of(args.output.row_range(first, rows)),
            .changed = room.tensor<float>(rows, padded_width),
            .summaries = room.take<std::byte>(std::size_t{kSummaryBytes} * rows * chunks),
            .batch = args.batch,
            .peers = peers};
        device.launch(Kernel::summarize_logits, {rows, chunks}, some, threads);
        device.launch(Kernel::sample, {rows}, some, threads);
    }
}

}  // namespace halfbyte::gpu
