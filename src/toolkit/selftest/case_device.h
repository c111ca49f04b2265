#pragma once

#include <memory>

#include "device/gpu/gpu_backend.h"
#include "device/trace/forwarding_backend.h"
#include "device/trace/work.h"

namespace halfbyte {

/// A device that is opened for one case, since it frees its memory only when it goes.
class CaseDevice final : public ForwardingBackend {
public:
    static constexpr int kRanks = 8;  // it plays the first of them

    explicit CaseDevice(std::unique_ptr<Backend> backend);

    /// Null for any other device.
    GpuBackend* gpu() { return dynamic_cast<GpuBackend*>(&device()); }

    /// Runs these ops, and returns the work that no kernel for them could avoid.
    Work run_and_count(FunctionRef<void()> enqueue);

    /// On a GPU, all the ranks, of which each sends back what it gets. Else this one alone.
    op::Peers peers() { return {0, gpu() != nullptr ? kRanks : 1}; }

    /// The median time of these ops together, on the device's clock, after one run to warm up.
    double time(int rounds, std::function<void()> enqueue);

private:
    void execute(const AnyOp& call) override;

    std::optional<Work> counted_;
};

}  // namespace halfbyte
