#include "model/kv_cache.h"

#include "base/function_ref.h"

namespace halfbyte {
namespace {

using MakeCache = FunctionRef<Cache(const CacheShape&)>;

LayerCache lay_out_layer(const ModelConfig& config, CacheFormat format, bool has_indexer,
                         MakeCache make_cache) {
    // Rounding the RoPE keys to FP8 as well costs too much accuracy.
    const CacheFormat rope_format = format == CacheFormat::fp8_e4m3 ? CacheFormat::bf16 : format;

    LayerCache cache;
    if (config.latent) {
        cache.values = make_cache({format, 1, config.latent->kv_rank});
        cache.keys = {cache.values, make_cache({rope_format, 1, config.rope.width()})};
    } else {
        const CacheShape shape = {format, config.grouped_query->kv_heads,
                                  config.grouped_query->head_width};
        cache.values = make_cache(shape);
        cache.keys = {make_cache(shape)};
    }
    if (has_indexer) {
        cache.index_keys = make_cache({format, 1, config.indexer->head_width});
    }
    return cache;
}

KvCache lay_out(const ModelConfig& config, CacheFormat format, bool mtp, MakeCache make_cache) {
    KvCache cache;
    for (const LayerConfig& layer : config.layers) {
        cache.layers.push_back(lay_out_layer(config, format, layer.has_indexer, make_cache));
    }
    if (mtp) {
        cache.mtp = lay_out_layer(config, format, config.indexer.has_value(), make_cache);
    }
    return cache;
}

}  // namespace

std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format, bool mtp) {
    std::size_t bytes = 0;
    lay_out(config, format, mtp, [&](const CacheShape& shape) {
        bytes += shape.token_bytes();
        return Cache{};
    });
    return bytes;
}

KvCache allocate_kv_cache(const ModelConfig& config, CacheFormat format, int slots,
                          Backend& backend, bool mtp) {
    std::vector<Cache> allocations;
    KvCache cache = lay_out(config, format, mtp, [&](const CacheShape& shape) {
        return allocations.emplace_back(
            Cache{backend.allocate_bytes(shape.token_bytes() * slots), shape});
    });
    cache.allocations = std::move(allocations);
    cache.history = backend.allocate<TokenId>(slots);
    return cache;
}

}  // namespace halfbyte
