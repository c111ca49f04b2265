#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/cache_groups.h"
#include "device/backend.h"
#include "model/config.h"

namespace halfbyte {

/// The pages of a window group. Without tables, it stands for the main pages.
struct WindowPages {
    Ints tables;  // a sequence's starts at the same place as in the main tables
    int page_size = 0;
};

/// Of the tokens that are yet to be pooled.
struct Unpooled {
    Cache values;
    Cache gates;
};

struct LayerCache {
    WindowPages window;       // of `keys` and `values`
    std::vector<Cache> keys;  // latent attention: the latent, then any RoPE key
    Cache values;             // latent attention: the latent again

    // In the main pages.
    Cache entries;     // lies in the memory of `values`, so that one list of slots reaches both
    Cache index_keys;  // of tokens, or of entries if the layer pools

    WindowPages unpooled_pages;
    Unpooled unpooled_keys;
    Unpooled unpooled_index_keys;

    // As in `op::DeltaRule`.
    Floats matrices;
    Floats recent;
};

/// Everything that a sequence leaves behind.
struct KvCache {
    std::vector<LayerCache> layers;
    Ints history;  // the tokens themselves
    LayerCache mtp;
    Floats states;  // a row has all of one sequence's recurrent state

    /// All the bytes, with a row for each page: of the main pages, each window group, and any
    /// states.
    std::vector<std::vector<Floats>> groups;
};

struct CacheSettings {
    CacheFormat format = CacheFormat::bf16;
    bool mtp = false;
    int unsettled_rows = 0;  // the most that a step leaves out of a state
};

/// What a sequence takes, in bytes.
struct CacheNeeds {
    struct Window {
        Lifetime lifetime;
        std::size_t token_bytes = 0;
    };

    double token_bytes = 0;  // in the main pages, for as long as it lives
    int page_multiple = 1;   // of tokens, so that those hold whole entries
    std::vector<Window> windows;
    std::size_t state_bytes = 0;
};

CacheNeeds cache_needs(const ModelConfig& config, const CacheSettings& settings);
std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format, bool mtp = false);

struct CacheSizes {
    int page_size = 0;
    int pages = 0;
    int states = 0;

    // In the order of `CacheNeeds::windows`.
    std::span<const WindowGroup> windows;
    std::vector<Ints> window_tables;
};

KvCache allocate_kv_cache(const ModelConfig& config, const CacheSettings& settings,
                          const CacheSizes& sizes, Backend& backend);

}  // namespace halfbyte
