#include "verification.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "model/load_weights.h"
#include "work.h"

namespace halfbyte {
namespace {

constexpr int kPrompt = 16;
constexpr int kLength = kPrompt + Verification::kRows;

SizingOptions sizing_of(const ModelOptions& options) {
    return {.cache_format = options.sizing.cache_format,
            .max_running = 1,
            .page_size = kLength,
            .context_length = kLength};
}

}  // namespace

Verification::Verification(const std::filesystem::path& folder, const ModelOptions& options,
                           int threads)
    : config_(read_model_config(folder / "config.json")),
      checkpoint_(folder),
      rank_(config_, checkpoint_, make_backend(options, threads), sizing_of(options)),
      backend_(make_backend(options, threads)),
      weights_(load_weights(config_, checkpoint_, *backend_)),
      activations_(Activations::allocate(config_, kLength, *backend_)),
      cache_(allocate_kv_cache(config_, rank_.budget().cache_format, kLength, *backend_)) {
    backend_->reserve(op_limits(config_, kLength));
}

Verification::Step Verification::run(std::mt19937& random) {
    std::uniform_int_distribution<TokenId> any_token(0, config_.vocab_size - 1);
    std::vector<TokenId> tokens(kLength);
    std::ranges::generate(tokens, [&] { return any_token(random); });
    const double bytes = distinct_bytes(tokens);

    PlanEntry entry = {.tokens = {tokens.begin(), tokens.begin() + kPrompt},
                       .pages = {PageId{0}},
                       .sampling = std::make_shared<const Sampling>()};
    rank_.run({{entry}});

    entry.start = kPrompt;
    entry.tokens = {tokens.begin() + kPrompt, tokens.end()};
    entry.samples = true;
    entry.drafts = kRows - 1;
    return {rank_.run({{entry}}).seconds, bytes};
}

double Verification::distinct_bytes(const std::vector<TokenId>& tokens) {
    Backend& device = *backend_;
    std::vector<std::int32_t> positions(kLength);
    std::iota(positions.begin(), positions.end(), 0);
    const Ints zeros = device.constant(std::vector<std::int32_t>(kLength), 1);

    Forward forward(config_, device, {device.constant(positions, 1), zeros, zeros, kLength},
                    activations_);
    device.run(op::Embed{weights_.embedding, device.constant(tokens, 1), activations_.residual});
    forward.find_angles(weights_.rope_frequencies);

    double distinct = 0;
    double chosen_by_one = 0;
    Floats update;
    for (std::size_t i = 0; i < weights_.layers.size(); ++i) {
        update = forward.run_layer(weights_.layers[i], cache_.layers[i], update);
        if (config_.layers[i].has_experts) {
            const auto chosen =
                device.download(activations_.chosen_experts.row_range(kPrompt, kRows));
            distinct += static_cast<double>(std::set(chosen.begin(), chosen.end()).size());
            chosen_by_one += config_.moe->top_k;
        }
    }
    return Work(config_, checkpoint_).bytes_per_step(distinct > 0 ? distinct / chosen_by_one : 1);
}

}  // namespace halfbyte
