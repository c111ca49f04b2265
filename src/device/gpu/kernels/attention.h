#pragma once

// Attention of some heads of one row, latent or grouped-query. Each chip brings the `Walker`, which
// goes through a split's keys.

#ifdef HALFBYTE_CHIP_IS_NVIDIA
#include "device/gpu/kernels/nvidia/attention.h"
#elif defined(HALFBYTE_CHIP_HAS_FP4)
#include "device/gpu/kernels/amd/grouped_attention.h"
#else
#include "device/gpu/kernels/amd/attention.h"
#endif
#include "device/gpu/kernels/traits.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::attention {

template <TokenLayout kLayout, int kHeads = kTileHeads>
HALFBYTE_DEVICE void attend(const AttendKeys& given, Shared<kLayout, kHeads>& shared) {
    const AttendKeys args = arguments_for<kLayout>(given);
    const Portion portion(args, kHeads);
    if (block().x >= portion.blocks) {
        return;
    }

    Walker<kLayout, kHeads> walker(args, portion, shared);
    if constexpr (!is_grouped(kLayout)) {
        shared.rope_queries.turn(args, portion);
    }
    for (int first = portion.first_key; first < portion.end_key; first += SlotList::kKeys) {
        const int keys = lesser(portion.end_key - first, +SlotList::kKeys);
        shared.list.fill(args, portion, first, keys);
        barrier();

        walker.start(keys);
        for (int done = 0; done < keys; done += kSplitKeys) {
            walker.walk_split(done, keys);
            if (portion.blocks == 1) {
                walker.merge_split();
            } else {
                walker.write_split((first + done) / kSplitKeys);
            }
        }
    }

    if (portion.blocks == 1) {
        walker.write_output();
        return;
    }
    int* counter = args.arrivals + portion.row * args.queries.heads + portion.first_head;
    if (is_last_to_arrive(counter, portion.blocks, shared.waves)) {
        merge_splits<kMergedColumns, threads_of<Shared<kLayout, kHeads>>()>(args, portion);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::attention
