#include "toolkit/plan/key_pattern.h"

#include <algorithm>
#include <limits>

namespace halfbyte::plan {
namespace {

/// 1 + 2 + ... for the keys that the rows from `start` see, up to `end`.
double keys_seen(double start, double end) {
    return end > start ? (end - start) * (start + 1 + end) / 2 : 0;
}

/// The same, if no row reads more than `most`.
double keys_kept(double start, double end, double most) {
    const double first_full = std::clamp(most, start, end);
    return keys_seen(start, first_full) + (end - first_full) * most;
}

}  // namespace

KeyPattern::KeyPattern(const ModelConfig& config, const LayerConfig& layer)
    : window_(layer.window) {
    const int pool = std::max(layer.pool, 1);
    const bool is_latent = layer.attention == AttentionKind::latent;

    if (layer.has_indexer || (is_latent && config.indexer)) {
        far_tokens_ = 1.0 * config.indexer->top_k * pool;
    } else if (layer.window == 0 || layer.pool > 0) {
        far_tokens_ = std::numeric_limits<int>::max();
    }
    // Latent attention reads the tokens of its pools, and those of the unfinished one.
    tokens_in_key_ = is_latent ? 1 : pool;
    tail_ = is_latent ? (pool - 1) / 2.0 : 0;
    tokens_in_scan_ = layer.has_indexer ? pool : 0;
}

KeyReads KeyPattern::attended(double start, double end) const {
    const double in_window = keys_kept(start, end, window_);
    const double beyond = keys_kept(start, end, far_tokens_ + tail_);

    KeyReads reads = {in_window, std::min({in_window, end, window_ + end - start - 1})};
    reads.distinct = std::max(reads.distinct, 0.0);
    reads.add({beyond, std::min(beyond, end)}, 1.0 / tokens_in_key_);
    return reads;
}

KeyReads KeyPattern::scanned(double start, double end) const {
    if (tokens_in_scan_ == 0 || end <= far_tokens_) {
        return {};
    }
    return {keys_seen(std::max(start, far_tokens_), end) / tokens_in_scan_, end / tokens_in_scan_};
}

}  // namespace halfbyte::plan
