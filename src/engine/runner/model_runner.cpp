#include "engine/runner/model_runner.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/rounding.h"
#include "base/system.h"
#include "engine/runner/step_outputs.h"

namespace halfbyte {
namespace {

/// The config with only the heads and the layers that were loaded.
ModelConfig config_as_held(const ModelOnDevice& model, const Shard& shard) {
    ModelConfig held = with_local_heads(model.config, shard);
    held.layers.clear();
    for (const LayerWeights& layer : model.weights.layers) {
        held.layers.push_back(model.config.layers[layer.index]);
    }
    return held;
}

/// A power of two, so that steps seldom differ by it.
int keys_for_sizing(int pages, const Capacity& capacity) {
    constexpr std::uint64_t kLeast = 2048;
    const std::uint64_t keys = std::max(kLeast, std::uint64_t{1} * pages * capacity.page_size);
    return static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(keys), capacity.context_length));
}

}  // namespace

ModelRunner::ModelRunner(ModelConfig config, const Checkpoint& checkpoint,
                         std::unique_ptr<Backend> backend, const SizingOptions& options,
                         const RankPlace& place)
    : model_{.config = std::move(config), .backend = std::move(backend)},
      capacity_(largest_capacity(model_.config, options, place.shard.layout.attention_groups())),
      skips_rows_(options.skip_unneeded_rows && !uses_mtp()) {
    Backend& device = *model_.backend;
    budget_.free_at_start = place.least(device.free_bytes());
    budget_.cache_format = device.cache_format(options.cache_format);

    model_.weights = load_weights(model_.config, checkpoint, device,
                                  {.with_mtp = uses_mtp(),
                                   .shard = place.shard,
                                   .pool = place.pool,
                                   .room = budget_.free_at_start / place.held_shards,
                                   .shows_progress = place.shows_progress,
                                   .only = place.only});
    budget_.weights = device.allocated_bytes();
    place.least(0);  // What is free can be told only when the neighbours have loaded too.
    const std::size_t free = device.free_bytes() / place.neighbours;

    model_.config = config_as_held(model_, place.shard);
    allocate_scratch(place);
    budget_.scratch = device.allocated_bytes() - budget_.weights;

    const std::size_t token_bytes =
        kv_bytes_per_token(model_.config, budget_.cache_format, uses_mtp()) + sizeof(TokenId);
    const auto spared = static_cast<std::size_t>((1 - options.memory_fraction.value_or(1)) *
                                                 static_cast<double>(budget_.free_at_start));
    capacity_ = fit_to_weights(capacity_, options, place.least(budget_.weights));
    capacity_ = fit_to_memory(capacity_, options, token_bytes,
                              place.least(free - std::min(free, budget_.scratch + spared)));
    model_.cache = allocate_kv_cache(model_.config, budget_.cache_format,
                                     capacity_.pages * capacity_.page_size, device, uses_mtp());
    if (options.host_cache.enabled) {
        capacity_.host_pages =
            count_host_pages(options.host_cache, capacity_.pages, token_bytes * capacity_.page_size,
                             available_memory() / place.on_host);
        host_pages_.emplace(model_.cache, capacity_.pages, capacity_.page_size,
                            capacity_.host_pages, device);
    }
    budget_.cache = device.allocated_bytes() - budget_.weights - budget_.scratch;
}

void ModelRunner::allocate_scratch(const RankPlace& place) {
    Backend& device = *model_.backend;
    const int request_slots = capacity_.max_running;
    const int rows = capacity_.max_rows();
    const std::int64_t table_pages =
        std::int64_t{request_slots} * divide_up(capacity_.context_length, capacity_.page_size);
    if (table_pages > std::numeric_limits<int>::max()) {
        fail(
            "{} requests of {} tokens need too many pages; lower --max-running-requests or raise "
            "--page-size",
            request_slots, capacity_.context_length);
    }

    device.reserve(op_limits(model_.config, capacity_.context_length));
    model_.collectives =
        Collectives(place.shard, place.communicator, rows, model_.config.hidden_size, device);
    model_.activations = Activations::allocate(model_.config, rows, device, place.shard.layout);
    buffers_ = {
        .tokens = device.allocate<TokenId>(rows),
        .positions = device.allocate<std::int32_t>(rows),
        .first_pages = device.allocate<std::int32_t>(rows),
        .read_only = device.allocate<std::int32_t>(rows),
        .page_tables = device.allocate<std::int32_t>(static_cast<int>(table_pages)),
        .biases = device.allocate<LogitBias>(request_slots * kMaxLogitBiases),
        .masks = device.allocate<std::uint32_t>((request_slots + capacity_.speculation.rows) *
                                                divide_up(model_.config.vocab_size, 32)),
        .picked_rows = device.allocate<std::int32_t>(rows),
        .picks = device.allocate<op::Pick>(rows),
        .picked = device.allocate<op::Picked>(rows),
        .carried = {.tokens = device.allocate<TokenId>(request_slots * kCarriedRows),
                    .positions = device.allocate<std::int32_t>(request_slots * kCarriedRows)},
        .carried_positions = {device, request_slots * kCarriedRows},
    };
    last_drafts_.resize(request_slots);
    if (model_.weights.output_head != nullptr) {
        sampler_ = Sampler(model_.weights.output_head, model_.config.vocab_size, model_.collectives,
                           device);
    }
    if (uses_mtp()) {
        drafter_.emplace(model_, sampler_, capacity_, buffers_.carried);
    }
}

void ModelRunner::start_together(std::span<const StepPlan> plans) {
    const StepPlan& plan = plans[model_.collectives.shard().attention_group()];
    Step& step = steps_.emplace_back(
        Step{plans, plan, Clock::now(), StepInputs(plan, capacity_.max_running)});
    if (skips_rows_) {
        step.inputs.put_picked_rows_first();
    }
    if (drafter_) {
        step.draft_inputs.emplace(plan, step.inputs, capacity_.max_running);
    }
    if (host_pages_) {
        host_pages_->move(plan.moves);
    }

    run_main_model(step);
    model_.backend->flush();
    if (plan.entries.empty()) {
        sample_and_draft(step);
        model_.backend->flush();
        steps_.pop_back();
    } else if (!plan.awaits_masks()) {
        give_masks({});
    }
}

void ModelRunner::give_masks(const LateMasks& masks) {
    Step& step = steps_.back();
    for (int entry = 0; entry < std::ssize(masks); ++entry) {
        step.inputs.set_masks(entry, masks[entry]);
    }
    sample_and_draft(step);
    download_later(step);
    model_.backend->end_step();
}

StepOutput ModelRunner::finish() {
    model_.backend->wait_for_step();
    Step& step = steps_.front();
    StepOutput output = collect_output(step.own, step.picked, last_drafts_);
    output.expert_load = std::move(step.expert_load);
    if (step.draft_inputs) {
        MtpDrafter::collect(step.own, *step.draft_inputs, step.drafted, output);
        for (std::size_t index = 0; index < output.entries.size(); ++index) {
            std::vector<TokenId>& ids = last_drafts_[step.own.entries[index].request_slot];
            ids.clear();
            std::ranges::transform(output.entries[index].drafts, std::back_inserter(ids),
                                   &ScoredToken::id);
        }
    }

    // A step that was started ahead had the device only once the one before it had ended.
    const Clock::time_point start = std::max(step.start, last_finish_);
    last_finish_ = Clock::now();
    output.seconds = std::chrono::duration<double>(last_finish_ - start).count();
    steps_.pop_front();
    return output;
}

std::vector<float> ModelRunner::hidden_states(const StepPlan& plan) {
    const Batch batch = stage(StepInputs(plan, capacity_.max_running));
    return model_.backend->download(
        forward(model_, batch, buffers_.tokens.first_rows(batch.rows())));
}

ChosenExperts ModelRunner::run_to_mlps(const StepPlan& plan, IntermediateTensors& tensors,
                                       int first_row) {
    Backend& device = *model_.backend;
    const Batch batch = stage(StepInputs(plan, capacity_.max_running));
    const Activations x = model_.activations.first_rows(batch.rows(), batch.rows());
    const auto rows_in = [&](auto& all, const auto& like) {
        return std::span(all).subspan(first_row * like.row_stride, like.rows * like.row_stride);
    };
    const auto fetch = [&](const auto& from, auto& all) {
        std::ranges::copy(device.download(from), rows_in(all, from).begin());
    };

    device.upload(rows_in(tensors.residual, x.residual), x.residual);
    if (x.selected_keys) {
        device.upload(rows_in(tensors.selected_keys, x.selected_keys), x.selected_keys);
    }
    forward_to_mlps(model_, batch);

    fetch(x.residual, tensors.residual);
    fetch(x.normed, tensors.mlp_inputs);
    if (x.selected_keys) {
        fetch(x.selected_keys, tensors.selected_keys);
    }
    if (!model_.config.layers.front().has_experts) {
        return {};
    }
    return {device.download(x.chosen_experts), device.download(x.expert_weights)};
}

/// Puts the rows on the device, with their tokens in `buffers_.tokens`.
Batch ModelRunner::stage(const StepInputs& inputs) {
    Backend& device = *model_.backend;
    const Ints tokens = device.upload(inputs.tokens, buffers_.tokens);
    const Batch batch = {
        .positions = device.upload(inputs.positions, buffers_.positions),
        .first_pages = device.upload(inputs.first_pages, buffers_.first_pages),
        .page_tables = device.upload(inputs.page_tables, buffers_.page_tables),
        .page_size = capacity_.page_size,
        .read_only = device.upload(inputs.read_only, buffers_.read_only),
        .most_keys = keys_for_sizing(inputs.most_pages, capacity_),
    };
    buffers_.carried_positions.upload(inputs.carried_positions);

    buffers_.carried_positions.run(buffers_.carried.positions, batch.positions);
    device.run(op::StageTokens{batch, tokens, buffers_.carried.tokens, model_.cache.history});
    return batch;
}

void ModelRunner::run_main_model(Step& step) {
    const GroupCounts rows(step.plans,
                           [](const PlanEntry& entry) { return entry.end() - entry.start; });
    const GroupCounts picks(step.plans, [](const PlanEntry& entry) {
        return static_cast<int>(entry.targets.size()) + (entry.samples ? 1 + entry.drafts : 0);
    });

    if (const Ints& load = model_.activations.expert_load) {
        model_.backend->upload(std::vector<std::int32_t>(load.rows * load.row_stride), load);
    }
    const Batch batch = stage(step.inputs);
    const Ints tokens = buffers_.tokens.first_rows(batch.rows());
    const Floats states = forward(model_, batch, tokens, rows.totals(),
                                  skips_rows_ ? picks.totals() : std::span<const int>{});
    step.verified = {tokens, states, {.batch = batch, .history = model_.cache.history}};
}

void ModelRunner::sample_and_draft(Step& step) {
    Backend& device = *model_.backend;
    const StepInputs& inputs = step.inputs;
    const Ints picked_rows = device.upload(inputs.picked_rows, buffers_.picked_rows);
    op::Sample& sample = step.verified.sample;
    sample.picks = device.upload(inputs.picks, buffers_.picks);
    sample.biases = device.upload(inputs.biases, buffers_.biases);
    sample.masks = device.upload(inputs.masks, buffers_.masks);
    sample.output = buffers_.picked.first_rows(picked_rows.rows);
    if (drafter_) {
        drafter_->upload(*step.draft_inputs);
    }

    sampler_.run(step.verified.states, picked_rows, sample, buffers_.carried.tokens);
    if (drafter_) {
        drafter_->run(*step.draft_inputs, step.verified, step.plans);
    }
}

void ModelRunner::download_later(Step& step) {
    step.picked.resize(step.inputs.picks.size());
    model_.backend->download_later(step.verified.sample.output, step.picked.data());
    if (drafter_) {
        drafter_->download_later(*step.draft_inputs, step.drafted);
    }

    // Every rank routes every row, so the first group that has any reports for all.
    const Ints& load = model_.activations.expert_load;
    const auto is_empty = [](const StepPlan& plan) { return plan.entries.empty(); };
    if (load && std::ranges::all_of(step.plans.first(model_.collectives.shard().attention_group()),
                                    is_empty)) {
        step.expert_load.resize(load.rows * load.row_stride);
        model_.backend->download_later(load, step.expert_load.data());
    }
}

}  // namespace halfbyte
