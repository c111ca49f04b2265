#include "model/kv_cache.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/numbers.h"

namespace halfbyte {
namespace {

/// Walks the layers once. It adds up their needs, and with a back end also allocates them.
class CacheBuilder {
public:
    CacheBuilder(const ModelConfig& config, const CacheSettings& settings,
                 const CacheSizes* sizes = nullptr, Backend* backend = nullptr)
        : config_(config), settings_(settings), sizes_(sizes), backend_(backend) {
        cache.groups.resize(backend != nullptr ? 1 + sizes->windows.size() : 0);
        for (const LayerConfig& layer : config.layers) {
            cache.layers.push_back(make_layer(layer, false));
        }
        if (settings.mtp) {
            cache.mtp = make_layer(config.mtp_layer, true);
        }
    }

    CacheNeeds needs;
    KvCache cache;

private:
    static constexpr int kMainPages = 0;

    /// Some of an allocation's slots.
    struct Share {
        int group = kMainPages;
        int ratio = 1;  // tokens for each slot
    };

    LayerCache make_layer(const LayerConfig& layer, bool is_mtp) {
        LayerCache made;
        if (layer.attention == AttentionKind::delta_rule) {
            add_state(made);
            return made;
        }

        // A sequence with an MTP layer resumes one token early, to recover that token's state.
        const int group =
            layer.window > 0 ? find_group({layer.window - (settings_.mtp ? 0 : 1)}) : kMainPages;
        made.window = pages_of(group);
        add_keys(layer, group, made);

        if (layer.has_indexer) {
            made.index_keys = make({settings_.format, 1, config_.indexer->head_width},
                                   {{kMainPages, std::max(layer.pool, 1)}});
        }
        if (layer.pool > 0 && (layer.has_indexer || layer.attention == AttentionKind::compressed)) {
            add_unpooled(layer, is_mtp, made);
        }
        return made;
    }

    void add_keys(const LayerConfig& layer, int group, LayerCache& made) {
        const CacheFormat format = settings_.format;
        if (layer.attention == AttentionKind::grouped_query) {
            const GroupedQueryConfig& grouped = *config_.grouped_query;
            made.values = make({format, grouped.kv_heads, grouped.head_width}, {{group}});
            made.keys = {make(made.values.shape, {{group}})};
        } else if (layer.attention == AttentionKind::latent) {
            made.values = make({format, 1, config_.latent->kv_rank}, {{group}});
            made.keys = {made.values};
            if (const int width = config_.rope.width(); width > 0) {
                made.keys.push_back(make({wide_format(), 1, width}, {{group}}));
            }
        } else {
            std::vector<Share> shares = {{group}};
            if (layer.pool > 0) {
                shares.push_back({kMainPages, layer.pool});
            }
            made.values = make({format, 1, config_.compressed->head_width}, shares);
            made.keys = {made.values};
            made.entries = made.values;
            made.entries.first_slot = slots_of({group});
        }
    }

    void add_unpooled(const LayerConfig& layer, bool is_mtp, LayerCache& made) {
        const bool compresses = layer.attention == AttentionKind::compressed;
        const int heads = compresses && layer.has_indexer ? 2 : 1;  // with two, the pools overlap

        // The MTP layer's pools start at position 1, so none ends where a page does.
        const int group = find_group(is_mtp ? Lifetime{heads * layer.pool - 1}
                                            : Lifetime{(heads - 1) * layer.pool, layer.pool});
        const auto make_both = [&](int width) {
            const CacheShape shape = {wide_format(), heads, width};
            return Unpooled{make(shape, {{group}}), make(shape, {{group}})};
        };
        made.unpooled_pages = pages_of(group);
        if (compresses) {
            made.unpooled_keys = make_both(config_.compressed->head_width);
        }
        if (layer.has_indexer) {
            made.unpooled_index_keys = make_both(config_.indexer->head_width);
        }
    }

    /// Its views lie in a row that is yet to be allocated.
    void add_state(LayerCache& made) {
        const auto take = [&](int heads, int width) {
            const auto first = static_cast<std::int64_t>(needs.state_bytes / sizeof(float));
            needs.state_bytes += sizeof(float) * heads * width;
            return Floats{.offset = first, .heads = heads, .width = width, .head_stride = width};
        };
        const DeltaConfig& delta = *config_.delta;
        const int inputs =
            2 * delta.all_keys() + delta.all_values() + delta.decays() + delta.value_heads;
        made.matrices = take(1, delta.all_values() * delta.key_width);
        made.recent = take(std::max(1, delta.taps - 1 + settings_.unsettled_rows),
                           round_up(inputs, kMxBlock));
    }

    /// Rounding RoPE keys or what is yet to be pooled to FP8 would cost too much accuracy.
    CacheFormat wide_format() const {
        return settings_.format == CacheFormat::fp8_e4m3 ? CacheFormat::bf16 : settings_.format;
    }

    int find_group(Lifetime lifetime) {
        auto found = std::ranges::find(needs.windows, lifetime, &CacheNeeds::Window::lifetime);
        if (found == needs.windows.end()) {
            found = needs.windows.insert(found, {lifetime});
        }
        return 1 + static_cast<int>(found - needs.windows.begin());
    }

    WindowPages pages_of(int group) const {
        if (group == kMainPages || sizes_ == nullptr) {
            return {};
        }
        return {sizes_->window_tables[group - 1], sizes_->windows[group - 1].page_size};
    }

    int pages_in(int group) const {
        return group == kMainPages ? sizes_->pages : sizes_->windows[group - 1].pages;
    }

    std::int64_t slots_of(Share share) const {
        if (sizes_ == nullptr) {
            return 0;
        }
        const int page_size =
            share.group == kMainPages ? sizes_->page_size : pages_of(share.group).page_size;
        return std::int64_t{pages_in(share.group)} * (page_size / share.ratio);
    }

    Cache make(const CacheShape& shape, const std::vector<Share>& shares) {
        const std::size_t bytes = shape.token_bytes();
        std::int64_t slots = 0;
        for (const Share& share : shares) {
            if (share.group == kMainPages) {
                needs.token_bytes += static_cast<double>(bytes) / share.ratio;
                needs.page_multiple = std::lcm(needs.page_multiple, share.ratio);
            } else {
                needs.windows[share.group - 1].token_bytes += bytes;
            }
            slots += slots_of(share);
        }
        if (backend_ == nullptr) {
            return {nullptr, shape};
        }

        ensure(bytes % sizeof(float) == 0, "a token's cached bytes can be copied as floats");
        const Cache made = {backend_->allocate_bytes(bytes * slots), shape};
        for (std::int64_t first = 0; const Share& share : shares) {
            const auto floats = static_cast<std::int64_t>(slots_of(share) * bytes / sizeof(float));
            const int pages = pages_in(share.group);
            cache.groups[share.group].push_back({.memory = made.memory,
                                                 .offset = first,
                                                 .rows = pages,
                                                 .width = static_cast<int>(floats / pages),
                                                 .row_stride = floats / pages});
            first += floats;
        }
        return made;
    }

    const ModelConfig& config_;
    CacheSettings settings_;
    const CacheSizes* sizes_;
    Backend* backend_;
};

void allocate_states(std::size_t state_bytes, int states, Backend& backend, KvCache& cache) {
    if (state_bytes / sizeof(float) > std::numeric_limits<int>::max()) {
        fail("a sequence's recurrent state of {} bytes is too large for one rank", state_bytes);
    }
    cache.states = backend.allocate<float>(states, static_cast<int>(state_bytes / sizeof(float)));
    cache.groups.push_back({cache.states});

    for (LayerCache& layer : cache.layers) {
        for (Floats* view : {&layer.matrices, &layer.recent}) {
            view->memory = view->width > 0 ? cache.states.memory : nullptr;
            view->rows = states;
            view->row_stride = cache.states.row_stride;
        }
    }
}

}  // namespace

CacheNeeds cache_needs(const ModelConfig& config, const CacheSettings& settings) {
    return CacheBuilder(config, settings).needs;
}

std::size_t kv_bytes_per_token(const ModelConfig& config, CacheFormat format, bool mtp) {
    return static_cast<std::size_t>(std::ceil(cache_needs(config, {format, mtp}).token_bytes));
}

KvCache allocate_kv_cache(const ModelConfig& config, const CacheSettings& settings,
                          const CacheSizes& sizes, Backend& backend) {
    CacheBuilder built(config, settings, &sizes, &backend);
    KvCache& cache = built.cache;

    const Ints history = backend.allocate<TokenId>(sizes.pages, sizes.page_size);
    cache.groups.front().push_back(as_floats(history));
    cache.history = {.memory = history.memory,
                     .rows = sizes.pages * sizes.page_size,
                     .width = 1,
                     .row_stride = 1};
    if (built.needs.state_bytes > 0) {
        allocate_states(built.needs.state_bytes, sizes.states, backend, cache);
    }
    return std::move(cache);
}

}  // namespace halfbyte
