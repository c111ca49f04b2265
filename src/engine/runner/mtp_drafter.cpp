#include "engine/runner/mtp_drafter.h"

#include <algorithm>
#include <numeric>

#include "engine/runner/step_outputs.h"

namespace halfbyte {
namespace {

Batch mtp_batch(const Batch& main, const Ints& positions, const Ints& first_pages,
                const Ints& read_only) {
    return {.positions = positions,
            .first_pages = first_pages,
            .page_tables = main.page_tables,
            .page_size = main.page_size,
            .first_key = kFirstMtpKey,
            .read_only = read_only,
            .most_keys = main.most_keys};
}

Ints flattened(const Ints& table) {
    return {.memory = table.memory, .rows = table.rows * table.width, .width = 1, .row_stride = 1};
}

}  // namespace

MtpDrafter::MtpDrafter(const ModelOnDevice& model, const Sampler& sampler, const Capacity& capacity,
                       const Carried& carried)
    : model_(model), sampler_(sampler), carried_(carried) {
    Backend& device = *model.backend;
    const Floats like = mtp_states(model);
    const int request_slots = capacity.max_running;
    const int entries = StepShape::largest(capacity).mtp_entries;
    const auto ints = [&](int rows) { return device.allocate<std::int32_t>(rows); };
    const auto states = [&](int rows) {
        return like.format == Encoding::f32 ? device.allocate<float>(rows, like.width)
                                            : device.allocate_activations(rows, like.width);
    };

    clock_ = device.allocate<double>(2);
    kept_states_ = states(request_slots * kKeptStates);

    entry_states_ = states(entries);
    entry_tokens_ = ints(entries);

    std::vector<std::int32_t> in_order(request_slots);
    std::iota(in_order.begin(), in_order.end(), 0);
    last_rows_ = ints(request_slots);
    chain_states_ = states(request_slots);
    in_order_ = device.constant(in_order, 1);

    chain_tokens_ = device.allocate<TokenId>(kCarriedRows, request_slots);
    chain_positions_ = device.allocate<std::int32_t>(kCarriedRows, request_slots);
    drafts_ = device.allocate<op::Picked>(kMaxDrafts * request_slots);
}

void MtpDrafter::run(const DraftInputs& inputs, const Verified& verified) {
    Backend& device = *model_.backend;
    device.run(op::ReadClock{clock_.first_rows(1)});
    start_chains(inputs, verified);
    fill_cache(inputs, verified);
    extend_chains(inputs, verified.sample);
    inputs.chains_to_carry.run(device, flattened(chain_tokens_), carried_.tokens);
    inputs.chains_to_carry.run(device, flattened(chain_positions_), carried_.positions);
    device.run(op::ReadClock{clock_.row_range(1, 1)});
}

void MtpDrafter::start_chains(const DraftInputs& inputs, const Verified& verified) {
    if (inputs.chains.empty()) {
        return;
    }
    Backend& device = *model_.backend;
    const Tensor<op::Chain>& chains = inputs.chains.tensor;
    const Ints last_rows = last_rows_.first_rows(chains.rows);

    device.run(op::Accept{.chains = chains,
                          .batch = verified.sample.batch,
                          .tokens = verified.tokens,
                          .picked = verified.sample.output,
                          .last_rows = last_rows,
                          .next_tokens = chain_tokens_.as_column(0),
                          .next_positions = chain_positions_});
    device.run(op::GatherRows{verified.states, last_rows, chain_states_});
    inputs.real_positions.run(device, flattened(chain_positions_), inputs.padded_positions.tensor);
}

/// Rejected rows get entries too, since the host does not know them. They are written over later.
void MtpDrafter::fill_cache(const DraftInputs& inputs, const Verified& verified) {
    Backend& device = *model_.backend;
    inputs.late_positions.run(device, verified.sample.batch.positions, inputs.positions.tensor);
    inputs.from_step.run(device, verified.states, entry_states_);
    inputs.from_kept.run(device, kept_states_, entry_states_);
    inputs.to_keep.run(device, verified.states, kept_states_);
    inputs.chains_to_keep.run(device, chain_states_, kept_states_);

    const Batch all = mtp_batch(verified.sample.batch, inputs.positions.tensor,
                                inputs.first_pages.tensor, inputs.read_only.tensor);
    const int entries = all.rows();
    const int most_rows = model_.activations.residual.rows;

    for (int first = 0; first < entries; first += most_rows) {
        const int rows = std::min(most_rows, entries - first);
        const Ints tokens = entry_tokens_.row_range(first, rows);
        const Batch batch = all.row_range(first, rows);

        device.run(op::RecallTokens{batch, model_.cache.history, tokens});
        store_mtp_entries(model_, {batch, tokens}, entry_states_.row_range(first, rows));
    }
}

Batch MtpDrafter::batch_at(int step, const DraftInputs& inputs, const Batch& main) const {
    const int rows = inputs.rows_at(step);
    const Ints first_pages = inputs.chain_first_pages.tensor.first_rows(rows);
    const Ints padding = inputs.steps[step].on_device().padding;
    if (!padding) {
        return mtp_batch(main, chain_positions_.as_column(step).first_rows(rows), first_pages, {});
    }
    return mtp_batch(main, inputs.padded_positions.tensor.row_range(step * rows, rows), first_pages,
                     padding.row_range(inputs.group * rows, rows));
}

void MtpDrafter::extend_chains(const DraftInputs& inputs, const op::Sample& verified) {
    Backend& device = *model_.backend;
    const auto& indexer = model_.config.indexer;
    const bool selects_once = indexer && indexer->shared_by_draft_steps;

    Floats states = chain_states_;
    int first_draft = 0;
    for (int step = 0; step < std::ssize(inputs.steps); ++step) {
        const int rows = inputs.rows_at(step);
        const Batch batch = batch_at(step, inputs, verified.batch);
        const Batch first_batch = batch_at(0, inputs, verified.batch).row_range(0, rows);
        const Ints tokens = chain_tokens_.as_column(step).first_rows(rows);

        // Penalties count the drafted tokens, so they enter the history.
        device.run(op::StageTokens{batch, tokens, {}, model_.cache.history});
        const Floats normed =
            forward_mtp(model_, {batch, tokens, inputs.steps[step].on_device()},
                        states.first_rows(rows), selects_once && step > 0 ? &first_batch : nullptr);
        states = mtp_states(model_);
        sampler_.run(normed, in_order_,
                     {.batch = batch,
                      .picks = inputs.picks.tensor.first_rows(rows),
                      .biases = verified.biases,
                      .history = model_.cache.history,
                      .output = drafts_.row_range(first_draft, rows)},
                     chain_tokens_.as_column(step + 1));
        first_draft += rows;
    }
}

void MtpDrafter::download_later(const DraftInputs& inputs, Results& results) const {
    int count = 0;
    for (int step = 0; step < std::ssize(inputs.steps); ++step) {
        count += inputs.rows_at(step);
    }
    results.drafts.resize(count);
    model_.backend->download_later(drafts_.first_rows(count), results.drafts.data());
    model_.backend->download_later(clock_, results.clock.data());
}

void MtpDrafter::collect(const StepPlan& plan, const DraftInputs& inputs, const Results& results,
                         StepOutput& output) {
    output.draft_seconds = results.clock[1] - results.clock[0];

    int first_draft = 0;
    for (int step = 0; step < std::ssize(inputs.steps); ++step) {
        auto next = results.drafts.begin() + first_draft;
        for (const int index : std::span(inputs.entries).first(inputs.chains_at(step))) {
            output.entries[index].drafts.push_back(
                scored_token(*next++, *plan.entries[index].sampling));
        }
        first_draft += inputs.rows_at(step);
    }
}

}  // namespace halfbyte
