#include "device/gpu/sampling_check.h"

#include "device/check/varied_sample.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {

void check_sliced_sampling(GpuBackend& backend, int rank, int ranks) {
    constexpr int kRows = 10;
    constexpr std::size_t kWorkspaceBytes = 16 << 10;
    const int vocab_size = 64 * ranks - 5;

    const std::unique_ptr<Backend> reference = make_reference_backend();
    const op::Sample whole = varied_sample(*reference, kRows, vocab_size);
    reference->run(whole);

    backend.device().reserve_workspace(kWorkspaceBytes);
    const op::Sample slice = varied_sample(backend, kRows, vocab_size, {0, ranks}, rank);
    backend.run(slice);
    if (const auto fault =
            find_wrong_pick(backend.download(slice.output), reference->download(whole.output))) {
        fail(
            "the GPUs fail their self-check, so they serve nothing. On rank {}, from the kernel "
            "sample, {}",
            rank, *fault);
    }
}

}  // namespace halfbyte
