#pragma once

#include <memory>
#include <optional>

#include "checkpoint/checkpoint.h"
#include "engine/executor.h"
#include "engine/mtp_drafter.h"
#include "engine/sizing.h"
#include "model/forward.h"

namespace halfbyte {

/// How a device's memory was divided, in bytes.
struct MemoryBudget {
    std::size_t free_at_start = 0;
    std::size_t weights = 0;
    std::size_t scratch = 0;
    std::size_t cache = 0;
    CacheFormat cache_format = CacheFormat::bf16;
};

/// A model on a device. It runs each plan as one fixed sequence of ops.
class Rank final : public Executor {
public:
    Rank(ModelConfig config, const Checkpoint& checkpoint, std::unique_ptr<Backend> backend,
         const SizingOptions& options);
    Rank(const Rank&) = delete;
    Rank& operator=(const Rank&) = delete;

    Capacity capacity() const override { return capacity_; }
    const MemoryBudget& budget() const { return budget_; }

    Outcome run(const Plan& plan) override;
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
        Ints picked_rows;
        Tensor<op::Pick> picks;

        Tensor<op::Picked> picked;
        Ints last_sampled;
    };

    bool uses_mtp() const { return capacity_.speculation.method == DraftMethod::mtp; }
    void allocate_scratch();
    MtpDrafter::Verified run_main_model(const StepInputs& inputs);

    ModelConfig config_;
    std::unique_ptr<Backend> backend_;
    Capacity capacity_;
    bool skips_rows_;  // in the last layer. The MTP layer needs the state of every row
    MemoryBudget budget_;

    Weights weights_;
    Activations activations_;
    StepBuffers buffers_;
    Picker picker_;
    KvCache cache_;
    std::optional<MtpDrafter> drafter_;
};

}  // namespace halfbyte
