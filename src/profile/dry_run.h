#pragma once

#include <vector>

#include "engine/rank.h"
#include "profile/work.h"
#include "profile/workload.h"

namespace halfbyte {

class RecordingBackend;

/// The real `Rank` on a back end that only records its calls. It reads no matrix and holds no
/// cache, so a model of any size fits. Rows are spread over the experts at random.
class DryRun {
public:
    /// `device` is asked only for the formats in which it would hold things.
    DryRun(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
           const SizingOptions& sizing);

    /// The ops of one step, in order. They last until the next.
    const std::vector<AnyOp>& step(const Workload& workload);

    /// Of an op of the last step.
    Work work(const AnyOp& call);

    /// Of all the ops of one step.
    Work step_work(const Workload& workload);

private:
    DryRun(const ModelConfig& config, const Checkpoint& checkpoint,
           std::unique_ptr<RecordingBackend> recorder, const SizingOptions& sizing);

    RecordingBackend& recorder_;
    Rank rank_;
};

}  // namespace halfbyte
