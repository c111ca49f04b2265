#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/executor.h"
#include "engine/runner/host_pages.h"
#include "engine/runner/intermediate_tensors.h"
#include "engine/runner/mtp_drafter.h"
#include "engine/runner/sampler.h"
#include "engine/runner/sizing.h"
#include "model/forward.h"
#include "model/load_weights.h"

namespace halfbyte {

/// How a device's memory was divided, in bytes.
struct RankMemory {
    std::size_t free_at_start = 0;
    std::size_t weights = 0;
    std::size_t scratch = 0;
    std::size_t cache = 0;
    CacheFormat cache_format = CacheFormat::bf16;
};

/// A runner's share of the model and of the machine. By default it is alone, and holds everything.
struct RankPlace {
    Shard shard;
    WeightFilter only;  // for a tool that runs a part of the model, such as one layer
    Communicator* communicator = nullptr;
    WeightPool* pool = nullptr;

    // In the memory that it uses.
    int neighbours = 1;
    int held_shards = 1;  // fewer than those, if some share their weights

    int on_host = 1;  // ranks, whatever memory they use
    bool shows_progress = true;

    /// The least of all ranks' values, once each has given its own.
    std::function<std::size_t(std::size_t)> least = std::identity{};
};

/// A model, or a part of one, on a device. It runs each plan as one fixed sequence of ops.
/// On a device with graphs, a step that only decodes is padded to a `StepShape`, and replayed.
///
/// Serving, evaluation and calibration all go through it, so nothing else allocates a cache or
/// activations, or lays rows out as a `Batch`.
class ModelRunner final : public Executor {
public:
    ModelRunner(ModelConfig config, const Checkpoint& checkpoint, std::unique_ptr<Backend> backend,
                const SizingOptions& options, const RankPlace& place = {});
    ModelRunner(const ModelRunner&) = delete;
    ModelRunner& operator=(const ModelRunner&) = delete;

    Capacity capacity() const override { return capacity_; }
    const RankMemory& budget() const { return budget_; }

    void start(const StepPlan& plan) override { start_together({&plan, 1}); }
    void give_masks(const LateMasks& masks) override;
    StepOutput finish() override;

    /// Takes a plan for each attention group. If its own is empty, there is nothing to finish.
    void start_together(std::span<const StepPlan> plans);

    int untuned_shapes() const override { return model_.backend->choices().untuned_shapes(); }

    // For tools that look inside a model on one device. These sample nothing, and wait for it.

    /// Runs the plan, and returns each row's state after the final norm.
    std::vector<float> hidden_states(const StepPlan& plan);

    /// Of at most `Sampler::kLogitRows` such states.
    std::vector<float> logits(std::span<const float> states) { return sampler_.logits(states); }

    /// For a runner that holds one layer: runs it up to its MLPs, whose outputs the caller adds to
    /// the residual. The plan's rows are those of `tensors` from `first_row`.
    ChosenExperts run_to_mlps(const StepPlan& plan, IntermediateTensors& tensors, int first_row);

private:
    struct StepBuffers {
        InputBuffer inputs;
        PageTables page_tables;
        Tensor<LogitBias> biases;
        Tensor<std::uint32_t> masks;
        Floats no_load;  // zeros, like `Activations::expert_load`

        Tensor<op::Picked> picked;
        MtpDrafter::Carried carried;
    };

    using Clock = std::chrono::steady_clock;

    /// From its start until it has finished.
    struct Step {
        std::span<const StepPlan> plans;
        const StepPlan& own;
        Clock::time_point start;
        std::optional<StepShape> shape;  // if it is padded
        StepInputs inputs;
        std::optional<DraftInputs> draft_inputs;

        // Where the device's results arrive.
        std::vector<op::Picked> picked;
        MtpDrafter::Results drafted;
        std::vector<std::int32_t> expert_load;
    };

    bool uses_mtp() const { return capacity_.speculation.method == DraftMethod::mtp; }
    int own_group() const { return model_.collectives.shard().attention_group(); }
    void allocate_scratch(const RankPlace& place);
    void allocate_inputs();
    void allocate_cache();

    // The host's part of a step.
    Step lay_out(std::span<const StepPlan> plans, const std::optional<StepShape>& shape);
    void upload(const Step& step);
    void replay(const Step& step, std::string_view part, FunctionRef<void()> enqueue);
    void end_step();

    // The device's part. In a padded step, the ops of these depend only on its shape.
    Batch batch_of(const StepInputs& inputs) const;
    ForwardInputs stage(const Step& step);
    void run_main_model(const Step& step);
    void sample_and_draft(const Step& step);

    ModelOnDevice model_;
    Capacity capacity_;
    bool skips_rows_;  // in the last layer, unless MTP needs them all, or states need their order
    RankMemory budget_;

    StepBuffers buffers_;
    Sampler sampler_;
    std::vector<HostPages> host_pages_;  // for each cache group
    std::optional<MtpDrafter> drafter_;

    std::deque<Step> steps_;
    std::vector<std::vector<TokenId>> last_drafts_;  // of each request slot
    Clock::time_point last_finish_;
};

}  // namespace halfbyte
