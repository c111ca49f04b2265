#pragma once

#include "device/gpu/kernels/streams/finish.h"
#include "device/gpu/kernels/streams/slice.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

struct PassShared {
    static constexpr bool kStartsEarly = SliceShared::kStartsEarly;
    static constexpr int kResidentBlocks = SliceShared::kResidentBlocks;

    SliceShared slice;
    FinishShared finish;
};

/// The second step, in a grid of (1, rows). With `arrivals` it is both steps, in (slices, rows).
HALFBYTE_DEVICE void pass_streams(const PassStreams& args, PassShared& shared) {
    const int row = block().y;
    if (args.arrivals == nullptr) {
        wait_for_inputs();
    } else {
        project_streams(args, shared.slice);
        if (!is_last_to_arrive(args.arrivals + row, args.slices, shared.finish.waves)) {
            return;
        }
    }
    finish_row(reread(args), row, shared.finish);
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
