#include "engine/runner/sizing.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "base/error.h"
#include "base/format_bytes.h"
#include "base/rounding.h"
#include "scheduler/side_sizes.h"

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

// A request leaves one or two at its prompt's end, and one moves along with its output. The rest
// are for the conversations that wait for their next turn.
constexpr int kLeastPointsOfRequest = 3;
constexpr int kMostPointsOfRequest = 16;
constexpr int kLeastPoints = 64;

// A window holds up to two pages more than it needs, so its pages stay small.
constexpr int kWindowPageSize = 16;

std::size_t main_page_bytes(const Capacity& capacity, const CacheNeeds& needs) {
    return std::llround((needs.token_bytes + sizeof(TokenId)) * capacity.page_size);
}

/// By default half is left for requests, the page cache and whatever else runs on the machine.
std::size_t cache_share(const SizingOptions& options, std::size_t free_bytes) {
    return free_bytes / (options.memory_fraction ? 1 : 2);
}

std::size_t less(std::size_t bytes, std::size_t taken) {
    return bytes - std::min(bytes, taken);
}

int least_tokens(const Capacity& capacity, const SizingOptions& options) {
    return options.max_total_tokens.value_or(options.context_length.value_or(capacity.page_size));
}

std::size_t least_main_bytes(const Capacity& capacity, const SizingOptions& options,
                             const CacheNeeds& needs) {
    return divide_up(least_tokens(capacity, options), capacity.page_size) *
           main_page_bytes(capacity, needs);
}

/// Windows and states get half of the cache by default, but none of the tokens that the user set.
std::size_t side_share(const Capacity& capacity, const SizingOptions& options,
                       const CacheNeeds& needs, std::size_t free_bytes) {
    return std::min(
        cache_share(options, free_bytes) / 2,
        cache_share(options, less(free_bytes, least_main_bytes(capacity, options, needs))));
}

/// Gives the windows pages enough that no request ever waits for one.
Capacity with_points(Capacity capacity, int points) {
    const StepLimits limits = {.max_running = capacity.max_running,
                               .chunk_size = capacity.chunk_size,
                               .context_length = capacity.context_length,
                               .steps_in_flight = capacity.plans_ahead ? 2 : 1,
                               .drafts = capacity.speculation.depth};

    capacity.groups.resume_points = points;
    for (WindowGroup& window : capacity.groups.windows) {
        const std::int64_t pages = pages_of_window(window, limits, points);
        if (pages * window.page_size > kMaxSlots / 2) {
            fail("the windows of {} requests need too many pages; lower --max-running-requests",
                 capacity.max_running);
        }
        window.pages = static_cast<int>(pages);
    }
    return capacity;
}

std::size_t point_bytes(const Capacity& capacity, const CacheNeeds& needs) {
    return side_cache_bytes(with_points(capacity, 1), needs) -
           side_cache_bytes(with_points(capacity, 0), needs);
}

/// They fill up the side share, or what the main pages leave. If the requests that the user set
/// have taken that, they still get a quarter of the rest.
int default_points(const Capacity& capacity, const SizingOptions& options, const CacheNeeds& needs,
                   std::size_t free_bytes) {
    const std::size_t main_bytes = capacity.pages * main_page_bytes(capacity, needs);
    const std::size_t side_bytes = std::max(side_share(capacity, options, needs, free_bytes),
                                            less(cache_share(options, free_bytes), main_bytes));
    const std::size_t running = side_cache_bytes(with_points(capacity, 0), needs);
    const std::size_t rest = less(free_bytes, running + least_main_bytes(capacity, options, needs));
    const std::size_t each = std::max<std::size_t>(1, point_bytes(capacity, needs));

    const std::size_t fitting =
        std::max(less(side_bytes, running), cache_share(options, rest) / 4) / each;
    const std::size_t useful =
        std::clamp<std::size_t>(main_bytes / each, kLeastPointsOfRequest * capacity.max_running,
                                kMostPointsOfRequest * capacity.max_running);
    return static_cast<int>(std::min(fitting, std::max<std::size_t>(useful, kLeastPoints)));
}

}  // namespace

int main_page_size(const ModelConfig& config, const SizingOptions& options) {
    const bool mtp = options.speculation.method == DraftMethod::mtp;
    return std::lcm(options.page_size, cache_needs(config, {.mtp = mtp}).page_multiple);
}

CacheSettings cache_settings(const Capacity& capacity, CacheFormat format) {
    return {format, capacity.speculation.method == DraftMethod::mtp,
            unsettled_rows(capacity.speculation, capacity.plans_ahead)};
}

std::size_t side_cache_bytes(const Capacity& capacity, const CacheNeeds& needs) {
    const CacheGroups& groups = capacity.groups;
    std::size_t bytes = needs.state_bytes * (capacity.max_running + groups.resume_points);
    for (std::size_t i = 0; i < groups.windows.size(); ++i) {
        bytes +=
            needs.windows[i].token_bytes * groups.windows[i].page_size * groups.windows[i].pages;
    }
    return bytes;
}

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

    const std::int64_t page_size = main_page_size(config, options);
    const std::int64_t context = options.context_length.value_or(config.max_positions);
    const std::int64_t wanted_pages =
        options.max_total_tokens ? divide_up<std::int64_t>(*options.max_total_tokens, page_size)
                                 : divide_up(context, page_size) * options.max_running;
    const std::int64_t pages = std::min(wanted_pages, kMaxSlots / page_size);
    const auto context_length = static_cast<int>(std::min(context, pages * page_size));
    Speculation speculation = options.speculation;
    speculation.rows = std::min(speculation.depth * options.max_running, kMaxDraftRows);

    const CacheNeeds needs = cache_needs(config, {.mtp = speculation.method == DraftMethod::mtp});
    CacheGroups groups = {.has_states = needs.state_bytes > 0};
    const int window_page_size =
        options.page_size % kWindowPageSize == 0 ? kWindowPageSize : options.page_size;
    for (const CacheNeeds::Window& window : needs.windows) {
        groups.windows.push_back({window.lifetime, window_page_size});
    }
    return {
        .vocab_size = config.vocab_size,
        .context_length = context_length,
        .page_size = static_cast<int>(page_size),
        .pages = static_cast<int>(pages),
        .max_running = options.max_running,
        .chunk_size = options.chunk_size,
        .speculation = speculation,
        // N-gram drafts are made on the host, from the last step's tokens.
        .plans_ahead = options.plan_ahead && speculation.method != DraftMethod::ngram,
        .keeps_page_tables = true,
        .groups = groups,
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

Capacity fit_requests(Capacity largest, const SizingOptions& options, const CacheNeeds& needs,
                      std::size_t free_bytes) {
    const auto crowds = [&] {
        const int points =
            options.resume_points.value_or(kLeastPointsOfRequest * largest.max_running);
        return side_cache_bytes(with_points(largest, points), needs) >
               side_share(largest, options, needs, free_bytes);
    };
    while (options.may_run_fewer && largest.max_running > 1 && crowds()) {
        largest.max_running -= divide_up(largest.max_running, 16);
    }
    largest.speculation.rows =
        std::min(largest.speculation.rows, largest.speculation.depth * largest.max_running);
    return largest;
}

Capacity fit_to_memory(Capacity largest, const SizingOptions& options, const CacheNeeds& needs,
                       std::size_t free_bytes) {
    if (!largest.groups.empty()) {
        largest = with_points(largest, options.resume_points.value_or(
                                           default_points(largest, options, needs, free_bytes)));
    }

    const std::size_t side_bytes = side_cache_bytes(largest, needs);
    const std::size_t least_bytes = least_main_bytes(largest, options, needs);
    if (least_bytes > free_bytes) {
        fail(
            "a KV cache of {} tokens needs {}, but the weights and scratch leave {} free; lower "
            "{}{}",
            least_tokens(largest, options), format_bytes(least_bytes), format_bytes(free_bytes),
            options.cache_flags,
            options.memory_fraction ? " or a higher --mem-fraction-static" : "");
    }
    if (side_bytes > free_bytes - least_bytes) {
        fail(
            "the windows and states of {} requests and {} resume points need {}, but only {} is "
            "free "
            "for them; lower --max-running-requests or --max-resume-points",
            largest.max_running, largest.groups.resume_points, format_bytes(side_bytes),
            format_bytes(free_bytes - least_bytes));
    }

    // States that the user set may pass their share, and then do not crowd out the tokens.
    const std::size_t share = cache_share(options, free_bytes);
    const std::size_t bytes =
        std::max({least_bytes, less(share, side_bytes),
                  std::min(share / 2, cache_share(options, free_bytes - side_bytes))});
    const std::size_t pages = bytes / main_page_bytes(largest, needs);

    Capacity capacity = largest;
    capacity.pages = static_cast<int>(std::min<std::size_t>(pages, largest.pages));
    const int spare_pages =
        options.has_several_tenants && !options.context_length ? capacity.pages / kSpareParts : 0;
    capacity.context_length =
        std::min(largest.context_length, (capacity.pages - spare_pages) * capacity.page_size);
    return capacity;
}

Capacity add_host_tier(Capacity capacity, const HostCacheOptions& options, const CacheNeeds& needs,
                       std::size_t free_bytes) {
    const double points_of_page =
        static_cast<double>(capacity.groups.resume_points) / capacity.pages;
    const std::size_t page_bytes =
        main_page_bytes(capacity, needs) +
        std::llround(points_of_page * static_cast<double>(point_bytes(capacity, needs)));
    const double wanted = options.gigabytes > 0
                              ? options.gigabytes * 1e9 / static_cast<double>(page_bytes)
                              : options.ratio * capacity.pages;
    const auto pages = static_cast<int>(std::clamp<double>(wanted, 1, kMaxSlots));
    if (pages * page_bytes > free_bytes) {
        fail(
            "the hierarchical cache needs {} of host memory for each rank, but {} is free; lower "
            "--hicache-ratio or --hicache-size",
            format_bytes(pages * page_bytes), format_bytes(free_bytes));
    }
    capacity.host_pages = pages;
    capacity.groups.host_resume_points = static_cast<int>(std::ceil(points_of_page * pages));
    return capacity;
}

}  // namespace halfbyte
