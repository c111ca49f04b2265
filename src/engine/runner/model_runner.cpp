#include "engine/runner/model_runner.h"

#include <algorithm>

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

}  // namespace

ModelRunner::ModelRunner(ModelConfig config, const Checkpoint& checkpoint,
                         std::unique_ptr<Backend> backend, const SizingOptions& options,
                         const RankPlace& place)
    : model_{.config = std::move(config), .backend = std::move(backend)},
      capacity_(largest_capacity(model_.config, options, place.shard.layout.attention_groups())),
      skips_rows_(options.skip_unneeded_rows && !uses_mtp() && !capacity_.groups.has_states) {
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

    // Only the layers that it holds have cache groups.
    model_.config = config_as_held(model_, place.shard);
    capacity_ = largest_capacity(model_.config, options, place.shard.layout.attention_groups());
    const CacheNeeds needs =
        cache_needs(model_.config, cache_settings(capacity_, budget_.cache_format));
    const auto spared = static_cast<std::size_t>((1 - options.memory_fraction.value_or(1)) *
                                                 static_cast<double>(budget_.free_at_start));
    const auto least_free = [&] {
        return place.least(free - std::min(free, budget_.scratch + spared));
    };

    capacity_ = fit_requests(capacity_, options, needs, least_free());
    allocate_scratch(place);
    budget_.scratch = device.allocated_bytes() - budget_.weights;

    capacity_ = fit_to_weights(capacity_, options, place.least(budget_.weights));
    capacity_ = fit_to_memory(capacity_, options, needs, least_free());
    if (options.host_cache.enabled) {
        capacity_ =
            add_host_tier(capacity_, options.host_cache, needs, available_memory() / place.on_host);
    }
    allocate_cache();
    budget_.cache = device.allocated_bytes() - budget_.weights - budget_.scratch;
}

void ModelRunner::allocate_scratch(const RankPlace& place) {
    Backend& device = *model_.backend;
    const int request_slots = capacity_.max_running;
    const int rows = capacity_.max_rows();

    device.reserve(op_limits(model_.config, capacity_.context_length));
    model_.collectives =
        Collectives(place.shard, place.communicator, rows, model_.config.hidden_size, device);
    model_.activations = Activations::allocate(model_.config, rows, capacity_.context_length,
                                               device, place.shard.layout);
    buffers_ = {
        .page_tables = {capacity_, device},
        .biases = device.allocate<LogitBias>(request_slots * kMaxLogitBiases),
        .masks = device.allocate<std::uint32_t>((request_slots + capacity_.speculation.rows) *
                                                divide_up(model_.config.vocab_size, 32)),
        .picked = device.allocate<op::Picked>(rows),
        .carried = {.tokens = device.allocate<TokenId>(request_slots * kCarriedRows),
                    .positions = device.allocate<std::int32_t>(request_slots * kCarriedRows)},
    };
    if (const Ints& load = model_.activations.expert_load) {
        buffers_.no_load =
            device.constant(std::vector<float>(load.rows * load.row_stride), load.width);
    }
    last_drafts_.resize(request_slots);
    if (model_.weights.output_head != nullptr) {
        sampler_ = Sampler(model_.weights.output_head, model_.config.vocab_size, model_.collectives,
                           device);
    }
    if (uses_mtp()) {
        drafter_.emplace(model_, sampler_, capacity_, buffers_.carried);
    }
    allocate_inputs();
}

void ModelRunner::allocate_cache() {
    Backend& device = *model_.backend;
    const CacheGroups& groups = capacity_.groups;
    CacheSizes sizes = {.page_size = capacity_.page_size,
                        .pages = capacity_.pages,
                        .states = groups.resume_points + capacity_.max_running,
                        .windows = groups.windows};
    for (int group = 1; group <= std::ssize(groups.windows); ++group) {
        sizes.window_tables.push_back(buffers_.page_tables.of_group(group));
    }
    model_.cache = allocate_kv_cache(model_.config, cache_settings(capacity_, budget_.cache_format),
                                     sizes, device);

    for (int group = 0; capacity_.host_pages > 0 && group < std::ssize(model_.cache.groups);
         ++group) {
        const int pages = group == 0 ? capacity_.host_pages
                                     : groups.host_resume_points * groups.pages_of_point(group - 1);
        host_pages_.emplace_back(model_.cache, group, pages, device);
    }
}

/// Lays out a step of the largest shape, to see what room its lists take.
void ModelRunner::allocate_inputs() {
    const StepShape largest = StepShape::largest(capacity_);
    const StepPlan deepest = {{{.tokens = {0},
                                .samples = true,
                                .sampling = std::make_shared<const Sampling>(),
                                .next_drafts = largest.draft_steps}}};
    lay_out(std::vector(model_.collectives.shard().layout.attention_groups(), deepest), largest);
    buffers_.inputs.allocate(*model_.backend);
}

void ModelRunner::start_together(std::span<const StepPlan> plans) {
    const Step& step = steps_.emplace_back(lay_out(
        plans, model_.backend->has_graphs() ? StepShape::of(plans, capacity_) : std::nullopt));
    for (HostPages& pages : host_pages_) {
        pages.move(step.own.moves);
    }
    upload(step);

    if (std::ranges::none_of(plans, &StepPlan::awaits_masks)) {
        replay(step, "whole", [&] {
            run_main_model(step);
            sample_and_draft(step);
        });
        end_step();
        return;
    }

    // Every attention group divides the step alike, whichever of them awaits the masks.
    replay(step, "model", [&] { run_main_model(step); });
    if (!step.own.awaits_masks()) {
        give_masks({});
    }
}

void ModelRunner::give_masks(const LateMasks& masks) {
    Step& step = steps_.back();
    StepInputs& inputs = step.inputs;
    if (!masks.empty()) {
        for (int entry = 0; entry < std::ssize(masks); ++entry) {
            inputs.set_masks(entry, masks[entry]);
        }
        model_.backend->upload(inputs.picks, inputs.picks.tensor);
        model_.backend->upload(inputs.masks, buffers_.masks);
    }
    replay(step, "sampling", [&] { sample_and_draft(step); });
    end_step();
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
    const Step step = lay_out({&plan, 1}, std::nullopt);
    upload(step);
    return model_.backend->download(forward(model_, stage(step)));
}

ChosenExperts ModelRunner::run_to_mlps(const StepPlan& plan, IntermediateTensors& tensors,
                                       int first_row) {
    Backend& device = *model_.backend;
    const Step step = lay_out({&plan, 1}, std::nullopt);
    upload(step);
    const ForwardInputs inputs = stage(step);
    const Activations x = model_.activations.first_rows(inputs.batch.rows(), inputs.batch.rows());

    tensors.upload(first_row, x, device);
    forward_to_mlps(model_, inputs);
    tensors.download(first_row, x, device);

    if (!model_.config.layers.front().has_experts) {
        return {};
    }
    return {device.download(x.chosen_experts), device.download(x.expert_weights),
            x.shared_gate ? device.download(x.shared_gate) : std::vector<float>{}};
}

/// Leaves the step's lists in `buffers_.inputs`, for `upload`.
ModelRunner::Step ModelRunner::lay_out(std::span<const StepPlan> plans,
                                       const std::optional<StepShape>& shape) {
    const int group = own_group();
    const int padding_table = buffers_.page_tables.first_page_of_padding();
    Step step = {plans, plans[group], Clock::now(), shape,
                 StepInputs(plans, group, buffers_.page_tables, capacity_)};
    if (shape) {
        step.inputs.pad(*shape, buffers_.page_tables, capacity_);
    } else if (skips_rows_) {
        step.inputs.put_picked_rows_first();
    }
    step.inputs.add_to(buffers_.inputs);

    if (drafter_) {
        DraftInputs& drafts =
            step.draft_inputs.emplace(plans, group, step.inputs, capacity_.max_running);
        if (shape) {
            drafts.pad(*shape, padding_table, capacity_.max_running);
        }
        drafts.add_to(buffers_.inputs);
    }
    return step;
}

void ModelRunner::upload(const Step& step) {
    Backend& device = *model_.backend;
    buffers_.page_tables.upload_long_changes(step.own, device);
    buffers_.inputs.upload(device);
    device.upload(step.inputs.biases, buffers_.biases);
    device.upload(step.inputs.masks, buffers_.masks);
}

void ModelRunner::replay(const Step& step, std::string_view part, FunctionRef<void()> enqueue) {
    model_.backend->replay(step.shape ? step.shape->key(part) : "", enqueue);
    model_.backend->flush();
}

/// Asks for the last step's results, unless only other attention groups had rows in it.
void ModelRunner::end_step() {
    Backend& device = *model_.backend;
    Step& step = steps_.back();
    if (step.own.entries.empty()) {
        steps_.pop_back();
        return;
    }

    step.picked.resize(step.inputs.picks.size());
    device.download_later(buffers_.picked.first_rows(step.inputs.picks.tensor.rows),
                          step.picked.data());
    if (drafter_) {
        drafter_->download_later(*step.draft_inputs, step.drafted);
    }

    // Every rank routes every row, so the first group that has any reports for all.
    const Ints& load = model_.activations.expert_load;
    const auto is_empty = [](const StepPlan& plan) { return plan.entries.empty(); };
    if (load && std::ranges::all_of(step.plans.first(own_group()), is_empty)) {
        step.expert_load.resize(load.rows * load.row_stride);
        device.download_later(load, step.expert_load.data());
    }
    device.end_step();
}

Batch ModelRunner::batch_of(const StepInputs& inputs) const {
    return {.positions = inputs.positions.tensor,
            .first_pages = inputs.first_pages.tensor,
            .page_tables = buffers_.page_tables.of_group(0),
            .page_size = capacity_.page_size,
            .read_only = inputs.read_only.tensor,
            .most_keys = inputs.most_keys};
}

/// Completes the uploaded rows with what earlier steps have left on the device.
ForwardInputs ModelRunner::stage(const Step& step) {
    Backend& device = *model_.backend;
    const StepInputs& inputs = step.inputs;
    const Batch batch = batch_of(inputs);
    inputs.patches.places.run(device, inputs.patches.pages.tensor, buffers_.page_tables.all());
    inputs.carried_positions.run(device, buffers_.carried.positions, batch.positions);
    device.run(op::StageTokens{batch, inputs.tokens.tensor, buffers_.carried.tokens,
                               model_.cache.history});
    if (!step.shape) {
        inputs.resumed_states.run(device, model_.cache.states, model_.cache.states);
    }
    return {batch, inputs.tokens.tensor, inputs.rows.on_device(), inputs.runs.tensor};
}

void ModelRunner::run_main_model(const Step& step) {
    const GroupCounts picks(step.plans, [](const PlanEntry& entry) {
        return static_cast<int>(entry.targets.size()) + (entry.samples ? 1 + entry.drafts : 0);
    });
    if (const Ints& load = model_.activations.expert_load) {
        model_.backend->run(op::Sum{{&buffers_.no_load, 1}, as_floats(load)});
    }
    forward(model_, stage(step),
            skips_rows_ && !step.shape ? picks.totals() : std::span<const int>{});
}

void ModelRunner::sample_and_draft(const Step& step) {
    const StepInputs& inputs = step.inputs;
    const Floats states = model_.activations.normed.first_rows(inputs.tokens.tensor.rows);
    const op::Sample sample = {.batch = batch_of(inputs),
                               .picks = inputs.picks.tensor,
                               .biases = buffers_.biases,
                               .history = model_.cache.history,
                               .output = buffers_.picked.first_rows(inputs.picks.tensor.rows),
                               .masks = buffers_.masks};

    sampler_.run(states, inputs.picked_rows.tensor, sample, buffers_.carried.tokens);
    if (drafter_) {
        drafter_->run(*step.draft_inputs,
                      {inputs.tokens.tensor, mtp_states(model_).first_rows(states.rows), sample});
    }
}

}  // namespace halfbyte
