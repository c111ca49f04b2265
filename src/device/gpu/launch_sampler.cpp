#include <algorithm>

#include "device/gpu/launches.h"
#include "device/gpu/launching.h"

namespace halfbyte::gpu {

void launch(Device& device, const op::Sample& args) {
    const int vocab = args.logits.width;
    const int most =
        device.workspace().rows_that_fit(args.logits.rows, (sizeof(float) + sizeof(int)) * vocab);

    for (int first = 0; first < args.logits.rows; first += most) {
        const int rows = std::min(most, args.logits.rows - first);
        op::Sample some = with_steady_batch(args);
        some.logits = args.logits.row_range(first, rows);
        some.picks = args.picks.row_range(first, rows);
        some.output = args.output.row_range(first, rows);
        some.biases.rows = 0;  // as with the page tables
        some.masks.rows = 0;

        Workspace room = device.workspace();
        device.launch(Kernel::sample, {rows},
                      SampleRows{some, room.tensor<float>(rows, vocab),
                                 room.tensor<std::int32_t>(rows, vocab)});
    }
}

}  // namespace halfbyte::gpu
