#include <algorithm>

#include "base/rounding.h"
#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {
namespace {

// Fewer rows save less than a meeting of the ranks costs.
constexpr int kLeastDealtRows = 32;

// It cuts neither a block's group of rows nor the usual chains of drafts.
constexpr int kWidestStripe = 24;

/// The ranks that divide the rows. Nothing that differs between them has a say in this.
op::Peers dividing_peers(const op::SelectKeys& args, int context) {
    const Ints& selected = args.selected;
    const bool fits_message =
        selected.width * sizeof(int) <= kMessageBytes &&
        (selected.width | selected.row_stride | selected.offset) * sizeof(int) % sizeof(Words) == 0;
    const bool pays = args.batch.rows() >= kLeastDealtRows && context > selected.width;
    return fits_message && pays ? args.peers : op::Peers{};
}

void launch_scoring(Device& device, ScoreKeys args) {
    const int chunks = divide_up(args.dealt.places, kThreads);
    args.chunk = std::min(round_up(divide_up(args.dealt.places, chunks), kWidestStripe), kThreads);

    // Up to two blocks fit on a compute unit. Those of one chunk have equal work, but chunks may
    // differ, and a second round of blocks then evens that out.
    const int blocks = (chunks == 1 ? 2 : 4) * device.info().compute_units;
    const int most_steps =
        std::min(args.chunk, args.dealt.places) * (args.scores.width / kStepKeys);
    device.launch(args.keys.fp8 ? Kernel::score_keys : Kernel::score_keys_wide,
                  {std::clamp(blocks / chunks, 1, most_steps), chunks}, args);
}

}  // namespace

void launch(Device& device, const op::SelectKeys& args) {
    launch(device, op::RotateAndSelect{.select = args});
}

void launch(Device& device, const op::RotateAndSelect& both) {
    const op::SelectKeys& args = both.select;
    check_limit("heads in the indexer", args.queries.heads, kMostIndexHeads);
    check_limit("values in a key of the indexer", args.queries.width, kMostIndexWidth);
    ensure(args.queries.format == Encoding::bf16 &&
               (!both.rotate.output || both.rotate.input.format == Encoding::bf16),
           "the indexer's queries are BF16");

    const int rows = args.batch.rows();
    const int context = most_keys(device, args.batch);
    const Mailboxes peers = device.mailboxes(dividing_peers(args, context));
    const int stripe = peers.count == 1 ? 1 : std::min(divide_up(rows, peers.count), kWidestStripe);
    const int places = divide_up(rows, stripe * peers.count) * stripe;

    // A row with no more keys than it may select takes them all, unscored.
    const int scored = context > args.selected.width ? round_up(context, kStepKeys) : 0;
    const int at_once =
        scored > 0 ? device.workspace().rows_that_fit(places, sizeof(Score) * scored) : places;

    for (int first = 0; first < places; first += at_once) {
        const DealtRows dealt = {peers.count, stripe, first, std::min(at_once, places - first)};
        const auto scores = device.workspace().tensor<Score>(dealt.places, scored);
        if (scored > 0) {
            launch_scoring(device, {.batch = args.batch,
                                    .dealt = dealt,
                                    .member = peers.rank - peers.first,
                                    .top_k = args.selected.width,
                                    .queries = queries_of(args.queries, both.rotate, 0),
                                    .head_weights = args.head_weights,
                                    .keys = view_of(args.keys),
                                    .scores = scores});
        }
        device.launch(
            Kernel::select_keys,
            {peers.count == 1 ? dealt.places : std::min(dealt.places, peers.blocks)},
            SelectScored{args.batch, dealt, scores, args.selected, peers, args.gives_positions});
    }
}

}  // namespace halfbyte::gpu
