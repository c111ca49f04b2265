#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "device/cache.h"
#include "engine/executor.h"
#include "model/kv_cache.h"

namespace halfbyte {

/// Scratch grows with the chunk, and longer chunks than this gain nothing.
inline constexpr int kMaxChunkSize = 4096;

/// The cache's second tier, in host memory.
struct HostCacheOptions {
    bool enabled = false;
    double ratio = 2;      // of its pages to the device's
    double gigabytes = 0;  // of each rank. If not 0, it counts instead of the ratio
};

struct SizingOptions {
    CacheFormat cache_format = CacheFormat::bf16;
    int chunk_size = 512;
    int max_running = 256;
    int page_size = 16;
    std::optional<int> max_total_tokens;
    std::optional<int> context_length;
    Speculation speculation;           // less its rows, which follow from the rest
    bool has_several_tenants = false;  // then a default context leaves some of the cache to others
    bool skip_unneeded_rows = true;
    bool plan_ahead = false;                // for a device that works while the host does
    std::optional<double> memory_fraction;  // of a device whose memory nothing else needs
    HostCacheOptions host_cache;

    // For a model with windows or recurrent states.
    std::optional<int> resume_points;
    bool may_run_fewer = false;  // requests than `max_running`, if theirs would crowd out the rest

    /// What a user can lower if the cache does not fit.
    std::string_view cache_flags =
        "--max-total-tokens, --context-length or --chunked-prefill-size, or use --kv-cache-dtype "
        "fp8_e4m3";
};

/// The size that was asked for, or the next that holds whole pooled entries.
int main_page_size(const ModelConfig& config, const SizingOptions& options);

/// The capacity with a cache as large as could ever be used. Fails if the options contradict the
/// model or one another. Attention groups divide the chunk and the requests, as their steps are
/// one.
Capacity largest_capacity(const ModelConfig& config, SizingOptions options,
                          int attention_groups = 1);

/// Shrinks a default cache in host memory that would dwarf a toy's weights.
Capacity fit_to_weights(Capacity largest, const SizingOptions& options, std::size_t weight_bytes);

CacheSettings cache_settings(const Capacity& capacity, CacheFormat format);

/// Lowers the number of requests, if it may, so that their windows and states leave room for
/// tokens.
Capacity fit_requests(Capacity largest, const SizingOptions& options, const CacheNeeds& needs,
                      std::size_t free_bytes);

/// Sizes the windows and the resume points, and shrinks the main pages, and the context with them,
/// to suit `free_bytes`. Fails rather than shrink a size that the user set.
Capacity fit_to_memory(Capacity largest, const SizingOptions& options, const CacheNeeds& needs,
                       std::size_t free_bytes);

/// Of the windows and the states, with the resume points'.
std::size_t side_cache_bytes(const Capacity& capacity, const CacheNeeds& needs);

/// Sets the host pages, and the resume points that go with them. Fails if they need more than
/// `free_bytes` of host memory.
Capacity add_host_tier(Capacity capacity, const HostCacheOptions& options, const CacheNeeds& needs,
                       std::size_t free_bytes);

}  // namespace halfbyte
