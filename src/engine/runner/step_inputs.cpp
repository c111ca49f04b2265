#include "engine/runner/step_inputs.h"

#include <algorithm>
#include <utility>

namespace halfbyte {

StepInputs::StepInputs(std::span<const StepPlan> plans, int group, const PageTables& tables,
                       const Capacity& capacity)
    : rows{{plans, [](const PlanEntry& entry) { return entry.end() - entry.start; }}},
      most_keys(keys_for_sizing(plans[group], capacity)),
      patches(tables.patches_for(plans[group])) {
    for (const PlanEntry& entry : plans[group].entries) {
        const int first_row = static_cast<int>(tokens.size());
        places.push_back({first_row, static_cast<int>(picks.size() + entry.targets.size())});
        add_rows(entry, tables.first_page(entry.request_slot), capacity.max_running);
        add_picks(entry, first_row);
        if (capacity.groups.has_states) {
            add_run(entry, first_row, capacity.groups.resume_points);
        }
        set_masks(static_cast<int>(places.size()) - 1, entry.masks);
    }
}

void StepInputs::pad(const StepShape& shape, const PageTables& tables, const Capacity& capacity) {
    rows.pad(shape.rows);
    most_keys = shape.most_keys;

    pad_list(tokens, shape.rows, 0);
    pad_list(positions, shape.rows, 0);
    pad_list(first_pages, shape.rows, tables.first_page_of_padding());
    pad_list(read_only, shape.rows, 1);
    carried_positions.pad(shape.chains > 0 ? shape.rows : 0);

    pad_list(patches.pages, tables.patches_of_row() * shape.rows, 0);
    patches.places.pad(tables.patches_of_row() * shape.rows);

    if (capacity.groups.has_states) {
        const int sequences = std::min(shape.rows, capacity.max_running);
        pad_list(runs, sequences, {});
        resumed_states.pad(sequences);
    }

    for (auto row = static_cast<int>(picks.size()); row < shape.rows; ++row) {
        picked_rows.push_back(row);
        picks.push_back(padding_pick(row));
    }
}

void StepInputs::add_to(InputBuffer& buffer) {
    buffer.add(rows.padding, tokens, positions, first_pages, read_only);
    buffer.add(patches.pages, picked_rows, picks, runs);
    resumed_states.add_to(buffer);
    carried_positions.add_to(buffer);
    patches.places.add_to(buffer);
}

void StepInputs::add_rows(const PlanEntry& entry, int first_page, int request_slots) {
    for (int row = 0; row < std::ssize(entry.tokens); ++row) {
        const TokenId token = entry.tokens[row];
        const int carried = carried_index(row, entry.request_slot, request_slots);
        if (entry.slack > 0) {
            carried_positions.add(carried, static_cast<int>(tokens.size()));
        }
        tokens.push_back(token == kPendingToken ? -1 - carried : token);
        read_only.push_back(entry.replays && row == 0 ? 1 : 0);
        positions.push_back(entry.start + row);
        first_pages.push_back(first_page);
    }
}

void StepInputs::add_run(const PlanEntry& entry, int first_row, int snapshots) {
    static_assert(kSnapshotsOfEntry <= op::kSnapshotsOfRun);
    const StatePlan& state = entry.state;
    op::Run& run = runs.emplace_back(op::Run{.first_row = first_row,
                                             .rows = static_cast<int>(entry.tokens.size()),
                                             .state = snapshots + entry.request_slot,
                                             .held = state.held,
                                             .settled = state.settled});
    for (std::size_t i = 0; i < state.snapshots.size(); ++i) {
        run.snapshots[i] = {state.snapshots[i].position, static_cast<int>(state.snapshots[i].page)};
    }
    if (state.source) {
        resumed_states.add(static_cast<int>(*state.source), run.state);
    }
}

void StepInputs::add_picks(const PlanEntry& entry, int first_row) {
    const Sampling& sampling = *entry.sampling;
    op::Pick pick = {
        .request_slot = entry.drafts == 0 ? entry.request_slot : op::kNoRequestSlot,
        .prompt_length = entry.prompt_length,
        .repetition_penalty = sampling.repetition_penalty,
        .frequency_penalty = sampling.frequency_penalty,
        .presence_penalty = sampling.presence_penalty,
        .first_bias = static_cast<int>(biases.size()),
        .biases = static_cast<int>(sampling.logit_bias.size()),
        .temperature = sampling.temperature,
        .top_k = sampling.top_k,
        .top_p = sampling.top_p,
        .min_p = sampling.min_p,
        .seed = sampling.seed,
        .choice = sampling.choice,
        .top_logprobs = sampling.top_logprobs,
    };
    const auto add = [&](int row, TokenId target) {
        pick.row = row;
        pick.target = target;
        picked_rows.push_back(row);
        picks.push_back(pick);
    };

    int scored_row = first_row + entry.first_scored_row;
    for (const TokenId target : entry.targets) {
        add(scored_row++, target);
    }
    if (entry.samples) {
        biases.insert(biases.end(), sampling.logit_bias.begin(), sampling.logit_bias.end());
        const int first_sampled = static_cast<int>(tokens.size()) - 1 - entry.drafts;
        for (int i = 0; i <= entry.drafts; ++i) {
            add(first_sampled + i, op::kNoTarget);
        }
    }
}

void StepInputs::set_masks(int entry, std::span<const SharedMask> entry_masks) {
    int pick = places[entry].first_sample;
    for (const SharedMask& mask : entry_masks) {
        picks[pick++].first_mask_word = mask ? static_cast<int>(masks.size()) : op::kNoMask;
        if (mask) {
            masks.insert(masks.end(), mask->begin(), mask->end());
        }
    }
}

void StepInputs::put_picked_rows_first() {
    // Picks are in the order of their rows, one for each, so no swap disturbs a later one.
    for (int row = 0; row < std::ssize(picks); ++row) {
        for (IntList* list : {&tokens, &positions, &first_pages, &read_only}) {
            std::swap((*list)[row], (*list)[picked_rows[row]]);
        }
        picked_rows[row] = row;
        picks[row].row = row;
    }
}

}  // namespace halfbyte
