// Where pooled entries and their tokens lie.

#include "device/host/host_backend.h"
#include "device/host/host_view.h"

namespace halfbyte {
namespace {

/// Finds the slots of a row's sequence, with a division only when the page changes.
class SlotFinder {
public:
    SlotFinder(const Batch& batch, int row) : context_(batch, row) {}

    std::int32_t operator()(int position) {
        if (position < page_start_ || position >= page_end_) {
            page_start_ = position - position % context_.page_size();
            page_end_ = page_start_ + context_.page_size();
            page_slot_ = static_cast<std::int32_t>(context_.slot(page_start_));
        }
        return page_slot_ + (position - page_start_);
    }

private:
    RowContext context_;
    int page_start_ = 0;
    int page_end_ = 0;
    std::int32_t page_slot_ = 0;
};

void list_row(const op::ListKeys& args, int row) {
    const int ratio = args.ratio;
    const int first_key = args.batch.first_key;
    const int first = first_entry(first_key, ratio);
    const int length = value_at(args.batch.positions, row) + 1;
    const int finished = (length - first_key) / ratio;
    const auto slots = at(args.slots, row);
    int count = 0;

    Batch pages = args.batch;
    pages.page_size /= args.expands ? 1 : ratio;
    SlotFinder slot_of(pages, row);
    const int entries = args.selected ? std::min(finished, args.selected.width) : finished;
    for (int i = 0; i < entries; ++i) {
        const int entry = args.selected ? at(args.selected, row)[i] : first + i;
        for (int token = 0; token < ratio && args.expands; ++token) {
            slots[count++] = slot_of(first_key + (entry - first) * ratio + token);
        }
        if (!args.expands) {
            slots[count++] = args.first_entry_slot + slot_of(entry);
        }
    }

    SlotFinder recent_slot_of(args.recent, row);
    const int first_recent =
        args.window > 0 ? std::max(first_key, length - args.window) : first_key + finished * ratio;
    for (int position = first_recent; position < length; ++position) {
        slots[count++] = recent_slot_of(position);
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
