#include "engine/mtp_drafter.h"

#include <algorithm>
#include <numeric>

#include "engine/group_counts.h"

namespace halfbyte {
namespace {

Batch mtp_batch(const Batch& main, const Ints& positions, const Ints& first_pages) {
    return {.positions = positions,
            .first_pages = first_pages,
            .page_tables = main.page_tables,
            .page_size = main.page_size,
            .first_key = 1};
}

}  // namespace

MtpDrafter::MtpDrafter(const Model& model, const Capacity& capacity) : model_(model) {
    Backend& device = model.backend;
    const int width = model.config.hidden_size;
    const int seats = capacity.max_running;
    const int kept = seats * kKeptStates;
    const int entries = capacity.max_rows() + kept;
    const auto ints = [&](int rows) { return device.allocate<std::int32_t>(rows); };

    clock_ = device.allocate<double>(2);
    kept_states_ = device.allocate<float>(kept, width);
    from_step_ = {ints(capacity.max_rows()), ints(capacity.max_rows())};
    from_kept_ = {ints(kept), ints(kept)};
    to_keep_ = {ints(kept), ints(kept)};

    entry_states_ = device.allocate<float>(entries, width);
    entry_tokens_ = ints(entries);
    entry_positions_ = ints(entries);
    entry_first_pages_ = ints(entries);

    std::vector<std::int32_t> in_order(seats);
    std::iota(in_order.begin(), in_order.end(), 0);
    chains_ = device.allocate<op::Chain>(seats);
    last_rows_ = ints(seats);
    chain_states_ = device.allocate<float>(seats, width);
    chain_tokens_ = ints(seats);
    chain_first_pages_ = ints(seats);
    in_order_ = device.constant(in_order, 1);
    picks_ = device.allocate<op::Pick>(seats);

    chain_positions_ = device.allocate<std::int32_t>(kMaxDrafts, seats);
    drafts_ = device.allocate<op::Picked>(kMaxDrafts * seats);
}

void MtpDrafter::run(const DraftInputs& inputs, const Verified& verified,
                     std::span<const Plan> plans) {
    model_.backend.run(op::ReadClock{clock_.first_rows(1)});
    start_chains(inputs, verified);
    fill_cache(inputs, verified);
    extend_chains(inputs, verified.sample, plans);
    model_.backend.run(op::ReadClock{clock_.row_range(1, 1)});
}

void MtpDrafter::start_chains(const DraftInputs& inputs, const Verified& verified) {
    if (inputs.chains.empty()) {
        return;
    }
    Backend& device = model_.backend;
    const Tensor<op::Chain> chains = device.upload(inputs.chains, chains_);
    const Ints last_rows = last_rows_.first_rows(chains.rows);

    device.run(op::Accept{.chains = chains,
                          .batch = verified.sample.batch,
                          .tokens = verified.tokens,
                          .picked = verified.sample.output,
                          .last_rows = last_rows,
                          .next_tokens = chain_tokens_,
                          .next_positions = chain_positions_});
    device.run(op::GatherRows{verified.states, last_rows, chain_states_});
}

/// Rejected rows get entries too, since the host does not know them. They are written over later.
void MtpDrafter::fill_cache(const DraftInputs& inputs, const Verified& verified) {
    Backend& device = model_.backend;
    move_rows(inputs.from_step, from_step_, verified.states, entry_states_);
    move_rows(inputs.from_kept, from_kept_, kept_states_, entry_states_);
    move_rows(inputs.to_keep, to_keep_, verified.states, kept_states_);

    const Ints positions = device.upload(inputs.positions, entry_positions_);
    const Ints first_pages = device.upload(inputs.first_pages, entry_first_pages_);
    const int most_rows = model_.activations.residual.rows;

    for (int first = 0; first < positions.rows; first += most_rows) {
        const int rows = std::min(most_rows, positions.rows - first);
        const Ints tokens = entry_tokens_.row_range(first, rows);
        const Batch batch = mtp_batch(verified.sample.batch, positions.row_range(first, rows),
                                      first_pages.row_range(first, rows));

        device.run(op::RecallTokens{batch, model_.cache.history, tokens});
        forward(batch).store_mtp_entries(model_.weights, model_.cache, tokens,
                                         entry_states_.row_range(first, rows));
    }
}

void MtpDrafter::extend_chains(const DraftInputs& inputs, const op::Sample& verified,
                               std::span<const Plan> plans) {
    Backend& device = model_.backend;
    const Ints first_pages = device.upload(inputs.chain_first_pages, chain_first_pages_);
    const Tensor<op::Pick> picks = device.upload(inputs.picks, picks_);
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
                             first_pages.first_rows(rows));
        };
        const Batch batch = batch_of(step);
        const Batch first_batch = batch_of(0);
        const Ints tokens = chain_tokens_.first_rows(rows);

        // Penalties count the drafted tokens, so they enter the history.
        device.run(op::StageTokens{batch, tokens, {}, model_.cache.history});
        states = forward(batch, group_rows)
                     .run_mtp(model_.weights, model_.cache, tokens, states.first_rows(rows),
                              selects_once && step > 0 ? &first_batch : nullptr);
        model_.picker.run(states, in_order_,
                          {.batch = batch,
                           .picks = picks.first_rows(rows),
                           .biases = verified.biases,
                           .history = model_.cache.history,
                           .output = drafts_.row_range(first_draft, rows)},
                          tokens);
        first_draft += rows;
    }
}

void MtpDrafter::collect(const Plan& plan, const DraftInputs& inputs, Outcome& outcome) const {
    const std::vector<double> clock = model_.backend.download(clock_);
    outcome.draft_seconds = clock[1] - clock[0];

    const int count = std::reduce(inputs.lengths.begin(), inputs.lengths.end());
    const std::vector<op::Picked> drafts = model_.backend.download(drafts_.first_rows(count));
    auto next = drafts.begin();
    for (int step = 0; next != drafts.end(); ++step) {
        for (const int index : std::span(inputs.entries).first(inputs.chains_at(step))) {
            outcome.entries[index].drafts.push_back(
                scored_token(*next++, *plan.entries[index].sampling));
        }
    }
}

void MtpDrafter::move_rows(const DraftInputs::Moves& moves, const MoveBuffers& buffers,
                           const Floats& from, const Floats& to) const {
    Backend& device = model_.backend;
    if (!moves.from.empty()) {
        device.run(op::GatherRows{from, device.upload(moves.from, buffers.from), to,
                                  device.upload(moves.to, buffers.to)});
    }
}

Forward MtpDrafter::forward(const Batch& batch, std::span<const int> group_rows) const {
    return {model_.config, model_.backend, batch, model_.activations,
            model_.ranks.with_rows(group_rows)};
}

}  // namespace halfbyte
