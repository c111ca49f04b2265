// Where pooled entries and their tokens lie.

#include "device/host/host_backend.h"
#include "device/host/host_view.h"

namespace halfbyte {
namespace {

void list_row(const op::ListKeys& args, int row) {
    const RowContext tokens(args.batch, row);
    const int ratio = args.ratio;
    const int first_key = args.batch.first_key;
    const int finished = (tokens.length() - first_key) / ratio;
    const auto slots = at(args.slots, row);
    int count = 0;

    const int entries = args.selected ? std::min(finished, args.selected.width) : finished;
    for (int i = 0; i < entries; ++i) {
        const int earlier =
            args.selected ? at(args.selected, row)[i] - first_entry(first_key, ratio) : i;
        const int start = first_key + earlier * ratio;
        for (int token = 0; token < ratio && args.expands; ++token) {
            slots[count++] = static_cast<std::int32_t>(tokens.slot(start + token));
        }
        if (!args.expands) {
            slots[count++] = args.first_entry_slot +
                             static_cast<std::int32_t>(tokens.slot(start + ratio - 1) / ratio);
        }
    }

    const RowContext recent(args.recent, row);
    const int first_recent = args.window > 0 ? std::max(first_key, tokens.length() - args.window)
                                             : first_key + finished * ratio;
    for (int position = first_recent; position < tokens.length(); ++position) {
        slots[count++] = static_cast<std::int32_t>(recent.slot(position));
    }
    value_at(args.counts, row) = count;
}

}  // namespace

void HostBackend::compute(const op::LocateEntries& args) {
    const Batch& batch = args.batch;
    for (int row = 0; row < batch.rows(); ++row) {
        const int length = value_at(batch.positions, row) + 1;
        const int keys = length - batch.first_key;
        const bool finishes = keys % args.ratio == 0;
        const bool read_only = batch.read_only && value_at(batch.read_only, row) != 0;

        value_at(args.last_entries, row) =
            first_entry(batch.first_key, args.ratio) + keys / args.ratio - 1;
        value_at(args.read_only, row) = finishes && !read_only ? 0 : 1;
        value_at(args.starts, row) = finishes ? length - args.ratio : 0;
    }
}

void HostBackend::compute(const op::ListKeys& args) {
    for_each_row(args.batch.rows(), [&](int row) { list_row(args, row); });
}

}  // namespace halfbyte
