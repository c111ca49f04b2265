#include "model/inspect.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "model/load_weights.h"

namespace halfbyte {
namespace {

struct FoundWeight {
    std::string format;
    std::uint64_t bytes = 0;
};

/// Also crosses the weight's tensors off `unused`.
FoundWeight find_weight(const Checkpoint& checkpoint, const WeightSpec& spec,
                        std::set<std::string>& unused) {
    unused.erase(spec.tensor_name());
    if (!spec.is_matrix()) {
        const StoredTensor& tensor = find_array(checkpoint, spec);
        return {tensor.dtype, tensor.bytes};
    }

    const MatrixLayout layout = checkpoint.matrix_layout(spec.name, spec.rows, spec.columns);
    for (const StoredTensor* tensor : layout.tensors()) {
        unused.erase(tensor->name);
    }
    return {std::string(name_of(layout.shape.format)), layout.bytes()};
}

void add_to_group(std::vector<WeightGroup>& groups, const WeightSpec& spec,
                  const FoundWeight& found) {
    const auto key_of = [](const WeightGroup& group) {
        return std::tie(group.mtp, group.role, group.format);
    };
    const WeightGroup empty = {spec.mtp, spec.role, found.format};
    auto group = std::ranges::lower_bound(groups, key_of(empty), {}, key_of);
    if (group == groups.end() || key_of(*group) != key_of(empty)) {
        group = groups.insert(group, empty);
    }
    ++group->count;
    group->parameters += std::int64_t{spec.rows} * std::max(spec.columns, 1);
    group->bytes += found.bytes;
}

bool is_of_image_tower(std::string_view tensor) {
    constexpr std::array kParts = {"visual.", "vision_tower.", "mm_projector."};
    constexpr std::string_view kRoot = "model.";
    tensor.remove_prefix(tensor.starts_with(kRoot) ? kRoot.size() : 0);
    return std::ranges::any_of(kParts, [&](const char* part) { return tensor.starts_with(part); });
}

void inspect_weights(const ModelConfig& config, const Checkpoint& checkpoint, Inspection& report) {
    std::set<std::string> unused;
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        if (is_of_image_tower(tensor.name)) {
            report.image_tower_bytes += tensor.bytes;
        } else {
            unused.insert(unused.end(), tensor.name);
        }
    }

    const bool with_mtp = has_mtp_layer(config, checkpoint);
    double bytes_read = 0;
    for (const WeightSpec& spec : weight_table(config)) {
        // What a damaged file held is missing too, which would only bury the cause.
        const bool may_be_missing =
            !is_loaded(config, spec, with_mtp) || !checkpoint.problems().empty();
        if (may_be_missing && !checkpoint.contains(spec.tensor_name())) {
            continue;
        }
        try {
            const FoundWeight found = find_weight(checkpoint, spec, unused);
            add_to_group(report.groups, spec, found);
            bytes_read += share_read_per_token(config, spec) * static_cast<double>(found.bytes);
        } catch (const Error& error) {
            report.problems.emplace_back(error.what());
        }
    }
    report.bytes_read_per_token = std::llround(bytes_read);
    report.unused_tensors.assign(unused.begin(), unused.end());
}

std::string describe_heads(const ModelConfig& config, AttentionKind kind) {
    if (kind == AttentionKind::delta_rule) {
        const DeltaConfig& delta = *config.delta;
        return fmt::format("{}, {} heads with a state of {}x{}",
                           delta.variant == DeltaConfig::Variant::kda ? "KDA" : "Gated DeltaNet",
                           delta.value_heads, delta.key_width, delta.value_width);
    }
    if (kind == AttentionKind::grouped_query) {
        const GroupedQueryConfig& grouped = *config.grouped_query;
        return fmt::format("{}grouped-query, {} heads over {}{}", grouped.gated ? "gated " : "",
                           config.heads, grouped.kv_heads, grouped.sinks ? ", sinks" : "");
    }
    return fmt::format("{}, {} heads", kind == AttentionKind::latent ? "latent" : "compressed",
                       config.heads);
}

std::string describe_layer(const ModelConfig& config, const LayerConfig& layer) {
    std::string text = describe_heads(config, layer.attention);
    if (layer.window > 0) {
        text += fmt::format(", a window of {}", layer.window);
    }
    const std::string keys = layer.pool > 0 ? fmt::format("pools of {}", layer.pool) : "keys";
    if (layer.has_indexer) {
        text += fmt::format(", an indexer that picks {} {}", config.indexer->top_k, keys);
    } else if (layer.attention == AttentionKind::latent && config.indexer) {
        text += fmt::format(", the {} that an earlier layer picked", keys);
    } else if (layer.pool > 0) {
        text += ", all " + keys;
    }
    return text;
}

}  // namespace

std::vector<std::string> describe_attention(const ModelConfig& config) {
    std::vector<std::string> layers;
    layers.reserve(config.layers.size());
    for (const LayerConfig& layer : config.layers) {
        layers.push_back(describe_layer(config, layer));
    }

    std::vector<std::string> lines;
    while (!layers.empty()) {
        const std::string kind = layers.front();
        const std::size_t count = std::erase(layers, kind);
        lines.push_back(fmt::format("{} layer{}: {}", count, count == 1 ? "" : "s", kind));
    }
    return lines;
}

std::size_t window_bytes(const CacheNeeds& needs) {
    std::size_t bytes = 0;
    for (const auto& [lifetime, token_bytes] : needs.windows) {
        bytes += token_bytes * (lifetime.reach + lifetime.period);
    }
    return bytes;
}

Inspection inspect_model(const std::filesystem::path& folder) {
    CheckedModelConfig checked = check_model_config(folder / "config.json");
    const Checkpoint checkpoint = Checkpoint::open_despite_damage(folder);

    Inspection report = {
        .config = std::move(checked.config),
        .files = checkpoint.file_count(),
        .bytes = checkpoint.total_bytes(),
        .stacked_experts = std::ranges::any_of(
            checkpoint.tensors(), [](const StoredTensor& tensor) { return !tensor.stack.empty(); }),
        .dead_exclude_patterns = checkpoint.dead_exclude_patterns(),
        .problems = std::move(checked.problems),
    };
    // Both readers open config.json, so both may report it.
    for (const std::string& problem : checkpoint.problems()) {
        if (std::ranges::count(report.problems, problem) == 0) {
            report.problems.push_back(problem);
        }
    }
    if (report.config) {
        inspect_weights(*report.config, checkpoint, report);
    }
    return report;
}

}  // namespace halfbyte
