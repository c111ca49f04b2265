#include "model/kv_cache.h"

#include "base/function_ref.h"

namespace halfbyte {
namespace {

/// `allocate` is given the bytes that a token takes in each cache.
KvCache lay_out(const ModelConfig& config, CacheFormat format, bool mtp,
                FunctionRef<DeviceMemory*(std::size_t)> allocate) {
    // Rounding the RoPE keys to FP8 as well costs too much accuracy.
    const CacheFormat rope_format = format == CacheFormat::fp8_e4m3 ? CacheFormat::bf16 : format;

    KvCache cache;
    const auto make = [&](const CacheShape& shape) {
        return cache.allocations.emplace_back(Cache{allocate(shape.token_bytes()), shape});
    };
    const auto make_layer = [&](bool has_indexer) {
        LayerCache layer;
        if (config.latent) {
            layer.values = make({format, 1, config.latent->kv_rank});
            layer.keys = {layer.values, make({rope_format, 1, config.rope.width()})};
        } else {
            layer.values =
                make({format, config.grouped_query->kv_heads, config.grouped_query->head_width});
            layer.keys = {make(layer.values.shape)};
        }
        if (has_indexer) {
            layer.index_keys = make({format, 1, config.indexer->head_width});
        }
        return layer;
    };

    for (const LayerConfig& layer : config.layers) {
        cache.layers.push_back(make_layer(layer.has_indexer));
    }
    if (mtp) {
        cache.mtp = make_layer(config.indexer.has_value());
    }
    return cache;
}

}  // namespace

std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format, bool mtp) {
    std::size_t bytes = 0;
    lay_out(config, format, mtp, [&](std::size_t token_bytes) -> DeviceMemory* {
        bytes += token_bytes;
        return nullptr;
    });
    return bytes;
}

KvCache allocate_kv_cache(const ModelConfig& config, CacheFormat format, int slots,
                          Backend& backend, bool mtp) {
    KvCache cache = lay_out(config, format, mtp, [&](std::size_t token_bytes) {
        return backend.allocate_bytes(token_bytes * slots);
    });
    cache.history = backend.allocate<TokenId>(slots);
    return cache;
}

}  // namespace halfbyte
