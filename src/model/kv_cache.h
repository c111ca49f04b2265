#pragma once

#include <cstddef>
#include <vector>

#include "device/backend.h"
#include "model/config.h"

namespace halfbyte {

struct LayerCache {
    std::vector<Cache> keys;  // latent attention: the latent, then the RoPE key
    Cache values;             // latent attention: the latent again
    Cache index_keys;
};

/// Everything that a token leaves behind. One slot number covers all of it.
struct KvCache {
    std::vector<LayerCache> layers;
    Ints history;  // the tokens themselves
    LayerCache mtp;
    std::vector<Cache> allocations;  // each cache of those layers, once
};

std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format, bool mtp = false);

KvCache allocate_kv_cache(const ModelConfig& config, CacheFormat format, int slots,
                          Backend& backend, bool mtp);

}  // namespace halfbyte
