#include "model/layout.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "device/communicator.h"

namespace halfbyte {
namespace {

using Problem = std::optional<std::string>;

Problem width_problem(const char* what, int width, int ranks) {
    if (width % (kMxBlock * ranks) == 0) {
        return std::nullopt;
    }
    return fmt::format("{} of {} cannot be cut into {} parts at multiples of {}", what, width,
                       ranks, kMxBlock);
}

Problem attention_problem(const ModelConfig& config, int ranks, bool with_mtp) {
    if (config.heads % ranks != 0) {
        return fmt::format("{} attention heads do not divide among {} ranks", config.heads, ranks);
    }
    if (const auto& grouped = config.grouped_query;
        grouped && grouped->kv_heads % ranks != 0 && ranks % grouped->kv_heads != 0) {
        return fmt::format("{} KV heads can be neither divided among {} ranks nor copied to them",
                           grouped->kv_heads, ranks);
    }
    if (const auto& delta = config.delta; delta && delta->key_heads % ranks != 0) {
        return fmt::format("{} key heads of linear attention do not divide among {} ranks",
                           delta->key_heads, ranks);
    }
    if (const auto& compressed = config.compressed;
        compressed && compressed->output_groups % ranks != 0) {
        return fmt::format("{} groups of attention's output do not divide among {} ranks",
                           compressed->output_groups, ranks);
    }
    return with_mtp && !config.mtp_layer.has_streams
               ? width_problem("the MTP layer's input", 2 * config.hidden_size, ranks)
               : std::nullopt;
}

Problem experts_problem(const MoeConfig& moe, const Layout& layout) {
    if (moe.experts % layout.ep != 0) {
        return fmt::format("{} experts do not divide into {} sets", moe.experts, layout.ep);
    }
    const Problem routed =
        width_problem("an expert's width", moe.expert_width, layout.tp / layout.ep);
    return routed ? routed
                  : width_problem("the shared expert's width", moe.shared_width, layout.tp);
}

/// The values of one size with which the layout would do, the others staying as they are.
std::string sizes_that_do(const ModelConfig& config, Layout layout, int Layout::* size,
                          bool with_mtp) {
    std::string sizes;
    for (layout.*size = 1; layout.*size <= kMaxGroupSize; ++(layout.*size)) {
        if (!layout_problem(config, layout, with_mtp)) {
            sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", layout.*size);
        }
    }
    return sizes;
}

}  // namespace

std::string Layout::name() const {
    std::string text = fmt::format("TP{}", tp);
    if (dp > 1) {
        text += dp_attention ? fmt::format(", DP{} attention", dp) : fmt::format(" x DP{}", dp);
    }
    return ep > 1 ? fmt::format("{}, EP{}", text, ep) : text;
}

Part Shard::kv_heads(int heads) const {
    const Part part = attention();
    return heads >= part.count ? part : Part{part.index * heads / part.count, heads};
}

Problem layout_problem(const ModelConfig& config, const Layout& layout, bool with_mtp) {
    if (layout.tp % layout.ep != 0) {
        return fmt::format("--ep-size {} does not divide --tp {}", layout.ep, layout.tp);
    }
    if (layout.tp % layout.attention_groups() != 0) {
        return fmt::format("with --enable-dp-attention, --dp {} must divide --tp {}", layout.dp,
                           layout.tp);
    }
    if (layout.ep > 1 && !config.moe) {
        return "the model has no experts for --ep-size to place";
    }

    Problem problem = attention_problem(config, layout.attention_ranks(), with_mtp);
    if (!problem && !std::ranges::all_of(config.layers, &LayerConfig::has_experts)) {
        problem = width_problem("an MLP's width", config.dense_width, layout.tp);
    }
    return problem || !config.moe ? problem : experts_problem(*config.moe, layout);
}

void check_layout(const ModelConfig& config, const Layout& layout, bool with_mtp) {
    const Problem problem = layout_problem(config, layout, with_mtp);
    if (!problem) {
        return;
    }
    std::string advice;
    const auto advise = [&](const char* flag, const Layout& base, int Layout::* size) {
        if (const std::string sizes = sizes_that_do(config, base, size, with_mtp); !sizes.empty()) {
            advice += fmt::format("{} {} can be {}", advice.empty() ? "." : "; or", flag, sizes);
        }
    };
    advise("--tp", layout, &Layout::tp);
    advise("--ep-size", layout, &Layout::ep);
    if (layout.dp_attention) {
        advise("--dp", layout, &Layout::dp);
    }
    if (advice.empty()) {
        advise("Alone, --tp", {}, &Layout::tp);
    }
    fail("this model cannot run as {}: {}{}", layout.name(), *problem, advice);
}

ModelConfig with_local_heads(ModelConfig config, const Shard& shard) {
    const int ranks = shard.attention().count;
    config.heads /= ranks;
    if (auto& delta = config.delta) {
        delta->key_heads /= ranks;
        delta->value_heads /= ranks;
    }
    if (auto& compressed = config.compressed) {
        compressed->output_groups /= ranks;
    }
    if (auto& grouped = config.grouped_query) {
        grouped->kv_heads /= shard.kv_heads(grouped->kv_heads).count;
    }
    return config;
}

}  // namespace halfbyte
