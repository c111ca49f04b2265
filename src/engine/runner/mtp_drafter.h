#pragma once

#include <array>
#include <vector>

#include "engine/executor.h"
#include "engine/runner/draft_inputs.h"
#include "engine/runner/sampler.h"
#include "model/forward.h"

namespace halfbyte {

/// The end of a step: keeps the MTP layer's cache filled, and guesses each sequence's next tokens.
///
/// The layer's row at position p is made from token p and the main model's state p - 1, and is
/// cached in slot p. So a page's entries depend on no token after it, and travel with it through
/// the prefix cache. Position 0 has none.
class MtpDrafter {
public:
    /// What the main model has left on the device.
    struct Verified {
        Ints tokens;
        Floats states;  // as in `mtp_states`
        op::Sample sample;
    };

    /// What it leaves there for each request's next step, by `carried_index`.
    struct Carried {
        Ints tokens;
        Ints positions;
    };

    /// What it sends to the host.
    struct Results {
        std::vector<op::Picked> drafts;
        std::array<double, 2> clock = {};
    };

    MtpDrafter(const ModelOnDevice& model, const Sampler& sampler, const Capacity& capacity,
               const Carried& carried);

    /// Enqueues the work, once the inputs are on the device. It overwrites the activations.
    void run(const DraftInputs& inputs, const Verified& verified);

    void download_later(const DraftInputs& inputs, Results& results) const;

    /// Adds the drafts and their time, once the step has been waited for.
    static void collect(const StepPlan& plan, const DraftInputs& inputs, const Results& results,
                        StepOutput& output);

private:
    void start_chains(const DraftInputs& inputs, const Verified& verified);
    void fill_cache(const DraftInputs& inputs, const Verified& verified);
    void extend_chains(const DraftInputs& inputs, const op::Sample& verified);
    Batch batch_at(int step, const DraftInputs& inputs, const Batch& main) const;

    const ModelOnDevice& model_;
    const Sampler& sampler_;
    Carried carried_;
    Tensor<double> clock_;  // at the start and at the end
    Floats kept_states_;    // `kKeptStates` for each request slot

    // A row for each entry of the cache that a step makes.
    Floats entry_states_;
    Ints entry_tokens_;

    // A row for each chain.
    Ints last_rows_;
    Floats chain_states_;
    Ints in_order_;  // 0, 1, 2, ...

    // For each step of drafting, a value for each chain.
    Ints chain_tokens_;
    Ints chain_positions_;
    Tensor<op::Picked> drafts_;
};

}  // namespace halfbyte
