#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/executor.h"
#include "engine/runner/sampler.h"
#include "engine/runner/step_inputs.h"
#include "model/forward.h"

namespace halfbyte {

/// A plan's work for the MTP layer, laid flat.
struct DraftInputs {
    DraftInputs(const StepPlan& plan, const StepInputs& step, int request_slots);

    /// How many chains take part in a step of drafting. They come first.
    int chains_at(int step) const;

    // One for each entry of the layer's cache that is to be made.
    std::vector<std::int32_t> positions;
    std::vector<std::int32_t> first_pages;
    RowMoves late_positions;  // from the step's rows, where only the device knows them

    // The states that they are made from, and those that later steps will need. A request's
    // first kept state is that of the last position with an entry.
    RowMoves from_step;
    RowMoves from_kept;
    RowMoves to_keep;
    RowMoves chains_to_keep;

    RowMoves chains_to_carry;  // their next tokens and positions

    // One for each chain, longest first.
    std::vector<int> entries;
    std::vector<int> lengths;
    std::vector<op::Chain> chains;
    std::vector<std::int32_t> chain_first_pages;
    std::vector<op::Pick> picks;

private:
    void add_cache_entries(const PlanEntry& entry, int first_row, int first_page);
    void add_chain(const PlanEntry& entry, const StepInputs& step, const StepInputs::Place& place,
                   int request_slots);
};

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
        Floats states;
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

    /// Comes before the ops that sample, so that no upload divides those from the ones of `run`.
    void upload(const DraftInputs& inputs);

    /// Enqueues the work. It overwrites the activations. `plans` are those of all attention groups.
    void run(const DraftInputs& inputs, const Verified& verified, std::span<const StepPlan> plans);

    void download_later(const DraftInputs& inputs, Results& results) const;

    /// Adds the drafts and their time, once the step has been waited for.
    static void collect(const StepPlan& plan, const DraftInputs& inputs, const Results& results,
                        StepOutput& output);

private:
    void start_chains(const DraftInputs& inputs, const Verified& verified);
    void fill_cache(const DraftInputs& inputs, const Verified& verified);
    void extend_chains(const DraftInputs& inputs, const op::Sample& verified,
                       std::span<const StepPlan> plans);

    const ModelOnDevice& model_;
    const Sampler& sampler_;
    Carried carried_;
    Tensor<double> clock_;  // at the start and at the end
    Floats kept_states_;    // `kKeptStates` for each request slot

    RowMover late_positions_;
    RowMover from_step_;
    RowMover from_kept_;
    RowMover to_keep_;
    RowMover chains_to_keep_;
    RowMover chains_to_carry_;

    // A row for each entry of the cache that a step makes.
    Floats entry_states_;
    Ints entry_tokens_;
    Ints entry_positions_;
    Ints entry_first_pages_;

    // A row for each chain.
    Tensor<op::Chain> chains_;
    Ints last_rows_;
    Floats chain_states_;
    Ints chain_first_pages_;
    Ints in_order_;  // 0, 1, 2, ...
    Tensor<op::Pick> picks_;

    // For each step of drafting, a value for each chain.
    Ints chain_tokens_;
    Ints chain_positions_;
    Tensor<op::Picked> drafts_;
};

}  // namespace halfbyte
