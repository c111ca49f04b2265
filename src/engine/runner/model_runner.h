#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "engine/executor.h"
#include "engine/runner/host_pages.h"
#include "engine/runner/mtp_drafter.h"
#include "engine/runner/sizing.h"
#include "model/forward.h"
#include "model/weight_pool.h"

namespace halfbyte {

/// How a device's memory was divided, in bytes.
struct RankMemory {
    std::size_t free_at_start = 0;
    std::size_t weights = 0;
    std::size_t scratch = 0;
    std::size_t cache = 0;
    CacheFormat cache_format = CacheFormat::bf16;
};

/// Where a rank stands among others. By default it is alone.
struct RankPlace {
    Shard shard;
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

/// A model, or a shard of one, on a device. It runs each plan as one fixed sequence of ops.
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

    int untuned_shapes() const override { return backend_->choices().untuned_shapes(); }

private:
    /// The device's side of `StepInputs`, and what sampling needs.
    struct StepBuffers {
        Ints tokens;
        Ints positions;
        Ints first_pages;
        Ints read_only;
        Ints page_tables;
        Tensor<LogitBias> biases;
        Tensor<std::uint32_t> masks;
        Ints picked_rows;
        Tensor<op::Pick> picks;

        Tensor<op::Picked> picked;
        MtpDrafter::Carried carried;
        RowMover carried_positions;
    };

    using Clock = std::chrono::steady_clock;

    /// From its start until it has finished.
    struct Step {
        std::span<const StepPlan> plans;
        const StepPlan& own;
        Clock::time_point start;
        StepInputs inputs;
        std::optional<DraftInputs> draft_inputs;
        MtpDrafter::Verified verified;

        // Where the device's results arrive.
        std::vector<op::Picked> picked;
        MtpDrafter::Results drafted;
        std::vector<std::int32_t> expert_load;
    };

    bool uses_mtp() const { return capacity_.speculation.method == DraftMethod::mtp; }
    void allocate_scratch(const RankPlace& place);
    void run_main_model(Step& step);
    void sample_and_draft(Step& step);
    void download_later(Step& step);

    ModelConfig config_;  // with its own heads, once it has loaded
    std::unique_ptr<Backend> backend_;
    Capacity capacity_;
    bool skips_rows_;  // in the last layer. The MTP layer needs the state of every row
    RankMemory budget_;

    Collectives ranks_;
    Weights weights_;
    Activations activations_;
    StepBuffers buffers_;
    Sampler sampler_;
    KvCache cache_;
    std::optional<HostPages> host_pages_;
    std::optional<MtpDrafter> drafter_;

    std::deque<Step> steps_;
    std::vector<std::vector<TokenId>> last_drafts_;  // of each request slot
    Clock::time_point last_finish_;
};

}  // namespace halfbyte
