#pragma once

#include <vector>

#include "device/gpu/counting_driver.h"
#include "engine/runner/dry_run.h"

namespace halfbyte {

/// The GPUs that a dry run stands for.
struct AbsentGpus {
    gpu::DeviceInfo device;
    ActivationFormat activations = ActivationFormat::wide;
    int on_node = kMaxGroupSize;  // a copy of the model that has more ranks uses the library
};

/// What one op, fused or plain, came to on the GPU.
struct LaunchedOp {
    struct Choice {
        OpShape shape;
        int rows = 0;
    };

    std::vector<AnyOp> parts;
    std::vector<Choice> choices;  // that it looked up in the tuning table
    std::vector<gpu::CountedLaunch> launches;
};

/// A dry run whose ops also go through a `GpuBackend`, over a driver that only counts. So it has a
/// real rank's formats, launches and exchanges, and fails where the kernels cannot take the model.
class GpuDryRun : public DryRun {
public:
    GpuDryRun(const ModelConfig& config, const Checkpoint& checkpoint, const AbsentGpus& gpus,
              const SizingOptions& sizing, const Layout& layout = {});

    /// Of the last step. The barriers around an exchange go with the op before them.
    const std::vector<LaunchedOp>& launched() const;

private:
    class GpuRecorder;
};

}  // namespace halfbyte
