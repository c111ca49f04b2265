#include "engine/rank.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "base/numbers.h"
#include "model/load_weights.h"

namespace halfbyte {
namespace {

// Logits are made this many rows at a time: a scored prompt needs them for every row.
constexpr int kLogitRows = 64;

}  // namespace

Rank::Rank(ModelConfig config, const Checkpoint& checkpoint, std::unique_ptr<Backend> backend,
           const SizingOptions& options)
    : config_(std::move(config)),
      backend_(std::move(backend)),
      capacity_(largest_capacity(config_, options)) {
    budget_.free_at_start = backend_->free_bytes();
    budget_.cache_format = backend_->cache_format(options.cache_format);

    weights_ = load_weights(config_, checkpoint, *backend_);
    budget_.weights = backend_->allocated_bytes();
    const std::size_t free = backend_->free_bytes();

    allocate_scratch();
    budget_.scratch = backend_->allocated_bytes() - budget_.weights;

    const std::size_t token_bytes =
        kv_bytes_per_token(config_, budget_.cache_format) + sizeof(TokenId);
    capacity_ =
        fit_to_memory(capacity_, options, token_bytes, free - std::min(free, budget_.scratch));
    cache_ = allocate_kv_cache(config_, budget_.cache_format, capacity_.pages * capacity_.page_size,
                               *backend_);
    budget_.cache = backend_->allocated_bytes() - budget_.weights - budget_.scratch;
}

void Rank::allocate_scratch() {
    Backend& device = *backend_;
    const int seats = capacity_.max_running;
    const int rows = capacity_.chunk_size + seats;
    const std::int64_t table_pages =
        std::int64_t{seats} * divide_up(capacity_.context_length, capacity_.page_size);
    if (table_pages > std::numeric_limits<int>::max()) {
        fail(
            "{} requests of {} tokens need too many pages; lower --max-running-requests or raise "
            "--page-size",
            seats, capacity_.context_length);
    }

    device.reserve(op_limits(config_, capacity_.context_length));
    activations_ = Activations::allocate(config_, rows, device);
    buffers_ = {
        .tokens = device.allocate<TokenId>(rows),
        .positions = device.allocate<std::int32_t>(rows),
        .first_pages = device.allocate<std::int32_t>(rows),
        .page_tables = device.allocate<std::int32_t>(static_cast<int>(table_pages)),
        .biases = device.allocate<LogitBias>(seats * kMaxLogitBiases),
        .picked_rows = device.allocate<std::int32_t>(rows),
        .picks = device.allocate<op::Pick>(rows),
        .picked_states = device.allocate<float>(kLogitRows, config_.hidden_size),
        .logits = device.allocate<float>(kLogitRows, config_.vocab_size),
        .picked = device.allocate<op::Picked>(rows),
        .last_sampled = device.allocate<TokenId>(seats),
    };
}

Outcome Rank::run(const Plan& plan) {
    const auto start = std::chrono::steady_clock::now();
    Backend& device = *backend_;

    const StepInputs inputs(plan);
    const Ints tokens = device.upload(inputs.tokens, buffers_.tokens);
    const Batch batch = {
        .positions = device.upload(inputs.positions, buffers_.positions),
        .first_pages = device.upload(inputs.first_pages, buffers_.first_pages),
        .page_tables = device.upload(inputs.page_tables, buffers_.page_tables),
        .page_size = capacity_.page_size,
    };

    device.run(op::StageTokens{batch, tokens, buffers_.last_sampled, cache_.history});
    const Floats states =
        Forward(config_, device, batch, activations_).run(weights_, cache_, tokens);
    const Tensor<op::Picked> picked = pick_tokens(inputs, batch, states);

    Outcome outcome = collect_outcome(plan, device.download(picked));
    outcome.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return outcome;
}

Tensor<op::Picked> Rank::pick_tokens(const StepInputs& inputs, const Batch& batch,
                                     const Floats& states) {
    Backend& device = *backend_;
    const Ints rows = device.upload(inputs.picked_rows, buffers_.picked_rows);
    const Tensor<op::Pick> picks = device.upload(inputs.picks, buffers_.picks);
    const Tensor<LogitBias> biases = device.upload(inputs.biases, buffers_.biases);

    for (int first = 0; first < picks.rows; first += kLogitRows) {
        const int count = std::min(kLogitRows, picks.rows - first);
        const Floats picked_states = buffers_.picked_states.first_rows(count);
        const Floats logits = buffers_.logits.first_rows(count);

        device.run(op::GatherRows{states, rows.row_range(first, count), picked_states});
        device.run(op::Linear{picked_states, weights_.output_head, {}, logits});
        device.run(op::Sample{.batch = batch,
                              .logits = logits,
                              .picks = picks.row_range(first, count),
                              .biases = biases,
                              .history = cache_.history,
                              .last_sampled = buffers_.last_sampled,
                              .output = buffers_.picked.row_range(first, count)});
    }
    return buffers_.picked.first_rows(picks.rows);
}

}  // namespace halfbyte
