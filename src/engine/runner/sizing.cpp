#include "engine/runner/sizing.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/format_bytes.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

// Slots are counted in an int.
constexpr std::int64_t kMaxSlots = std::int64_t{1} << 30;

// Scratch grows with them, and a batch with more rows than this gains nothing from drafts.
constexpr int kMaxDraftRows = 1024;

// A request that filled the cache would shut out all others while it ran.
constexpr int kSpareParts = 16;

// A model that small reads a prompt again in no time, and cached prompts would in the end be nearly
// all of the server's memory. From about 130 MB of weights this leaves 2 million tokens.
constexpr std::size_t kWeightBytesForEachToken = 64;
constexpr int kLeastDefaultTokens = 1 << 16;

}  // namespace

Capacity largest_capacity(const ModelConfig& config, SizingOptions options, int attention_groups) {
    if (options.context_length.value_or(0) > config.max_positions) {
        fail("--context-length {} is more than the {} positions that the model's config allows",
             *options.context_length, config.max_positions);
    }
    if (options.max_total_tokens &&
        options.context_length.value_or(0) > *options.max_total_tokens) {
        fail("--context-length {} does not fit in --max-total-tokens {}", *options.context_length,
             *options.max_total_tokens);
    }

    options.chunk_size = divide_up(std::min(options.chunk_size, kMaxChunkSize), attention_groups);
    options.max_running = divide_up(options.max_running, attention_groups);

    const std::int64_t page_size = options.page_size;
    const std::int64_t context = options.context_length.value_or(config.max_positions);
    const std::int64_t wanted_pages =
        options.max_total_tokens ? divide_up<std::int64_t>(*options.max_total_tokens, page_size)
                                 : divide_up(context, page_size) * options.max_running;
    const std::int64_t pages = std::min(wanted_pages, kMaxSlots / page_size);
    const auto context_length = static_cast<int>(std::min(context, pages * page_size));
    Speculation speculation = options.speculation;
    speculation.rows = std::min(speculation.depth * options.max_running, kMaxDraftRows);
    return {
        .vocab_size = config.vocab_size,
        .context_length = context_length,
        .page_size = options.page_size,
        .pages = static_cast<int>(pages),
        .max_running = options.max_running,
        .chunk_size = options.chunk_size,
        .speculation = speculation,
        // N-gram drafts are made on the host, from the last step's tokens.
        .plans_ahead = options.plan_ahead && speculation.method != DraftMethod::ngram,
        .keeps_page_tables = true,
    };
}

Capacity fit_to_weights(Capacity largest, const SizingOptions& options, std::size_t weight_bytes) {
    if (!options.max_total_tokens && !options.memory_fraction) {
        const std::size_t tokens =
            std::max<std::size_t>(weight_bytes / kWeightBytesForEachToken,
                                  std::max(kLeastDefaultTokens, largest.context_length));
        largest.pages = static_cast<int>(std::min<std::size_t>(
            largest.pages, divide_up<std::size_t>(tokens, largest.page_size)));
    }
    return largest;
}

Capacity fit_to_memory(Capacity largest, const SizingOptions& options, std::size_t token_bytes,
                       std::size_t free_bytes) {
    const std::size_t page_bytes = token_bytes * largest.page_size;
    const int least_tokens =
        options.max_total_tokens.value_or(options.context_length.value_or(largest.page_size));
    const std::size_t least_pages = divide_up<std::size_t>(least_tokens, largest.page_size);
    if (least_pages * page_bytes > free_bytes) {
        fail(
            "a KV cache of {} tokens needs {}, but the weights and scratch leave {} free; lower "
            "{}{}",
            least_tokens, format_bytes(least_pages * page_bytes), format_bytes(free_bytes),
            options.cache_flags,
            options.memory_fraction ? " or a higher --mem-fraction-static" : "");
    }

    // By default half is left for requests, the page cache and whatever else runs on the machine.
    const std::size_t pages =
        std::max(least_pages, free_bytes / (options.memory_fraction ? 1 : 2) / page_bytes);

    Capacity capacity = largest;
    capacity.pages = static_cast<int>(std::min<std::size_t>(pages, largest.pages));
    const int spare_pages =
        options.has_several_tenants && !options.context_length ? capacity.pages / kSpareParts : 0;
    capacity.context_length =
        std::min(largest.context_length, (capacity.pages - spare_pages) * capacity.page_size);
    return capacity;
}

int count_host_pages(const HostCacheOptions& options, int device_pages, std::size_t page_bytes,
                     std::size_t free_bytes) {
    const double wanted = options.gigabytes > 0
                              ? options.gigabytes * 1e9 / static_cast<double>(page_bytes)
                              : options.ratio * device_pages;
    const auto pages = static_cast<int>(std::clamp<double>(wanted, 1, kMaxSlots));
    if (pages * page_bytes > free_bytes) {
        fail(
            "the hierarchical cache needs {} of host memory for each rank, but {} is free; lower "
            "--hicache-ratio or --hicache-size",
            format_bytes(pages * page_bytes), format_bytes(free_bytes));
    }
    return pages;
}

}  // namespace halfbyte
