#pragma once

#include <vector>

#include "device/trace/work.h"
#include "engine/runner/model_runner.h"
#include "engine/runner/workload.h"

namespace halfbyte {

/// One exchange among ranks.
struct Traffic {
    std::size_t calls_before = 0;
    double bytes = 0;  // for each peer, out or in, whichever is more
    int peers = 0;
    bool leaves_group = false;  // its attention group
    int remote_peers = 0;       // of those, on other nodes
};

/// A back end that computes nothing, with its link to ranks that are not there.
class Recorder : public Backend, public Communicator {
public:
    std::vector<AnyOp> calls;
    std::vector<Traffic> traffic;
    std::vector<int> launches;  // of each call, if it stands for a GPU

    virtual void forget_step();

protected:
    /// Adds to `calls`, and makes up those results of the op that decide the work of later ones.
    void note(const AnyOp& call);

private:
    std::vector<std::int32_t> listed_counts_;  // of the last `ListKeys`
};

/// The real `ModelRunner` on a back end that only records its calls. It reads no matrix and holds
/// no cache, so a model of any size fits. Rows are spread over the experts at random. It is the
/// first rank of its layout, and every attention group takes the same steps.
class DryRun {
public:
    /// `device` is asked only for the formats in which it would hold things.
    DryRun(const ModelConfig& config, const Checkpoint& checkpoint, Backend& device,
           const SizingOptions& sizing, const Layout& layout = {});
    DryRun(const ModelConfig& config, const Checkpoint& checkpoint,
           std::unique_ptr<Recorder> recorder, const SizingOptions& sizing, const Layout& layout);
    virtual ~DryRun() = default;

    /// The ops of one step, in order. They last until the next.
    const std::vector<AnyOp>& step(const Workload& workload);

    /// Of the last step.
    const std::vector<Traffic>& traffic() const;
    const Recorder& recorder() const { return recorder_; }

    const RankMemory& budget() const { return runner_.budget(); }

    /// Of an op of the last step.
    Work work(const AnyOp& call);

    /// Of all the ops of one step.
    Work step_work(const Workload& workload);

private:
    Recorder& recorder_;
    int attention_groups_;
    ModelRunner runner_;
};

}  // namespace halfbyte
