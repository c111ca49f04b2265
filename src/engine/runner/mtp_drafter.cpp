#include "engine/runner/mtp_drafter.h"

#include <algorithm>
#include <numeric>

#include "engine/runner/step_outputs.h"

namespace halfbyte {
namespace {

Batch mtp_batch(const Batch& main, const Ints& positions, const Ints& first_pages) {
    return {.positions = positions,
            .first_pages = first_pages,
            .page_tables = main.page_tables,
            .page_size = main.page_size,
            .first_key = 1,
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
    const int width = model.config.hidden_size;
    const int request_slots = capacity.max_running;
    const int kept = request_slots * kKeptStates;
    const int entries = capacity.max_rows() + kept;
    const auto ints = [&](int rows) { return device.allocate<std::int32_t>(rows); };

    clock_ = device.allocate<double>(2);
    kept_states_ = device.allocate_activations(kept, width);
    late_positions_ = {device, request_slots * kCarriedRows};
    from_step_ = {device, capacity.max_rows()};
    from_kept_ = {device, kept};
    to_keep_ = {device, kept};
    chains_to_keep_ = {device, request_slots};
    chains_to_carry_ = {device, request_slots * kCarriedRows};

    entry_states_ = device.allocate_activations(entries, width);
    entry_tokens_ = ints(entries);
    entry_positions_ = ints(entries);
    entry_first_pages_ = ints(entries);

    std::vector<std::int32_t> in_order(request_slots);
    std::iota(in_order.begin(), in_order.end(), 0);
    chains_ = device.allocate<op::Chain>(request_slots);
    last_rows_ = ints(request_slots);
    chain_states_ = device.allocate_activations(request_slots, width);
    chain_first_pages_ = ints(request_slots);
    in_order_ = device.constant(in_order, 1);
    picks_ = device.allocate<op::Pick>(request_slots);

    chain_tokens_ = device.allocate<TokenId>(kCarriedRows, request_slots);
    chain_positions_ = device.allocate<std::int32_t>(kCarriedRows, request_slots);
    drafts_ = device.allocate<op::Picked>(kMaxDrafts * request_slots);
}

void MtpDrafter::upload(const DraftInputs& inputs) {
    late_positions_.upload(inputs.late_positions);
    from_step_.upload(inputs.from_step);
    from_kept_.upload(inputs.from_kept);
    to_keep_.upload(inputs.to_keep);
    chains_to_keep_.upload(inputs.chains_to_keep);
    chains_to_carry_.upload(inputs.chains_to_carry);

    Backend& device = *model_.backend;
    device.upload(inputs.positions, entry_positions_);
    device.upload(inputs.first_pages, entry_first_pages_);
    device.upload(inputs.chains, chains_);
    device.upload(inputs.chain_first_pages, chain_first_pages_);
    device.upload(inputs.picks, picks_);
}

void MtpDrafter::run(const DraftInputs& inputs, const Verified& verified,
                     std::span<const StepPlan> plans) {
    model_.backend->run(op::ReadClock{clock_.first_rows(1)});
    start_chains(inputs, verified);
    fill_cache(inputs, verified);
    extend_chains(inputs, verified.sample, plans);
    chains_to_carry_.run(flattened(chain_tokens_), carried_.tokens);
    chains_to_carry_.run(flattened(chain_positions_), carried_.positions);
    model_.backend->run(op::ReadClock{clock_.row_range(1, 1)});
}

void MtpDrafter::start_chains(const DraftInputs& inputs, const Verified& verified) {
    if (inputs.chains.empty()) {
        return;
    }
    Backend& device = *model_.backend;
    const Tensor<op::Chain> chains = chains_.first_rows(static_cast<int>(inputs.chains.size()));
    const Ints last_rows = last_rows_.first_rows(chains.rows);

    device.run(op::Accept{.chains = chains,
                          .batch = verified.sample.batch,
                          .tokens = verified.tokens,
                          .picked = verified.sample.output,
                          .last_rows = last_rows,
                          .next_tokens = chain_tokens_.as_column(0),
                          .next_positions = chain_positions_});
    device.run(op::GatherRows{verified.states, last_rows, chain_states_});
}

/// Rejected rows get entries too, since the host does not know them. They are written over later.
void MtpDrafter::fill_cache(const DraftInputs& inputs, const Verified& verified) {
    Backend& device = *model_.backend;
    late_positions_.run(verified.sample.batch.positions, entry_positions_);
    from_step_.run(verified.states, entry_states_);
    from_kept_.run(kept_states_, entry_states_);
    to_keep_.run(verified.states, kept_states_);
    chains_to_keep_.run(chain_states_, kept_states_);

    const auto entries = static_cast<int>(inputs.positions.size());
    const int most_rows = model_.activations.residual.rows;

    for (int first = 0; first < entries; first += most_rows) {
        const int rows = std::min(most_rows, entries - first);
        const Ints tokens = entry_tokens_.row_range(first, rows);
        const Batch batch =
            mtp_batch(verified.sample.batch, entry_positions_.row_range(first, rows),
                      entry_first_pages_.row_range(first, rows));

        device.run(op::RecallTokens{batch, model_.cache.history, tokens});
        store_mtp_entries(model_, batch, tokens, entry_states_.row_range(first, rows));
    }
}

void MtpDrafter::extend_chains(const DraftInputs& inputs, const op::Sample& verified,
                               std::span<const StepPlan> plans) {
    Backend& device = *model_.backend;
    const auto& indexer = model_.config.indexer;
    const bool selects_once = indexer && indexer->shared_by_draft_steps;

    Floats states = chain_states_;
    int first_draft = 0;
    for (int step = 0;; ++step) {
        const GroupCounts drafting(
            plans, [&](const PlanEntry& entry) { return entry.next_drafts > step ? 1 : 0; });
        const std::span<const int> group_rows = drafting.totals();
        if (std::ranges::max(group_rows) == 0) {
            break;
        }
        const int rows = inputs.chains_at(step);
        const auto batch_of = [&](int which) {
            return mtp_batch(verified.batch, chain_positions_.as_column(which).first_rows(rows),
                             chain_first_pages_.first_rows(rows));
        };
        const Batch batch = batch_of(step);
        const Batch first_batch = batch_of(0);
        const Ints tokens = chain_tokens_.as_column(step).first_rows(rows);

        // Penalties count the drafted tokens, so they enter the history.
        device.run(op::StageTokens{batch, tokens, {}, model_.cache.history});
        states = forward_mtp(model_, batch, tokens, states.first_rows(rows), group_rows,
                             selects_once && step > 0 ? &first_batch : nullptr);
        sampler_.run(states, in_order_,
                     {.batch = batch,
                      .picks = picks_.first_rows(rows),
                      .biases = verified.biases,
                      .history = model_.cache.history,
                      .output = drafts_.row_range(first_draft, rows)},
                     chain_tokens_.as_column(step + 1));
        first_draft += rows;
    }
}

void MtpDrafter::download_later(const DraftInputs& inputs, Results& results) const {
    const int count = std::reduce(inputs.lengths.begin(), inputs.lengths.end());
    results.drafts.resize(count);
    model_.backend->download_later(drafts_.first_rows(count), results.drafts.data());
    model_.backend->download_later(clock_, results.clock.data());
}

void MtpDrafter::collect(const StepPlan& plan, const DraftInputs& inputs, const Results& results,
                         StepOutput& output) {
    output.draft_seconds = results.clock[1] - results.clock[0];

    auto next = results.drafts.begin();
    for (int step = 0; next != results.drafts.end(); ++step) {
        for (const int index : std::span(inputs.entries).first(inputs.chains_at(step))) {
            output.entries[index].drafts.push_back(
                scored_token(*next++, *plan.entries[index].sampling));
        }
    }
}

}  // namespace halfbyte
