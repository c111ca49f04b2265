#include "model/kv_cache.h"

#include "base/function_ref.h"

namespace halfbyte {
namespace {

std::vector<LayerCache> lay_out(const ModelConfig& config, CacheFormat format,
                                FunctionRef<Cache(const CacheShape&)> make_cache) {
    // Rounding the RoPE keys to FP8 as well costs too much accuracy.
    const CacheFormat rope_format = format == CacheFormat::fp8_e4m3 ? CacheFormat::bf16 : format;

    std::vector<LayerCache> layers;
    for (const LayerConfig& layer : config.layers) {
        LayerCache& cache = layers.emplace_back();
        if (config.latent) {
            cache.values = make_cache({format, 1, config.latent->kv_rank});
            cache.keys = {cache.values, make_cache({rope_format, 1, config.rope.width()})};
        } else {
            const CacheShape shape = {format, config.grouped_query->kv_heads,
                                      config.grouped_query->head_width};
            cache.values = make_cache(shape);
            cache.keys = {make_cache(shape)};
        }
        if (layer.has_indexer) {
            cache.index_keys = make_cache({format, 1, config.indexer->head_width});
        }
    }
    return layers;
}

}  // namespace

std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format) {
    std::size_t bytes = 0;
    lay_out(config, format, [&](const CacheShape& shape) {
        bytes += shape.token_bytes();
        return Cache{};
    });
    return bytes;
}

KvCache allocate_kv_cache(const ModelConfig& config, CacheFormat format, int slots,
                          Backend& backend) {
    const auto allocate = [&](const CacheShape& shape) {
        return Cache{backend.allocate_bytes(shape.token_bytes() * slots), shape};
    };
    return {lay_out(config, format, allocate), backend.allocate<TokenId>(slots)};
}

}  // namespace halfbyte
