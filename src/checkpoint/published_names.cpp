#include "checkpoint/published_names.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

/// It is for the start of a name, unless it begins with a dot.
struct Respelling {
    std::string_view saved;
    std::string_view published;
};

// Quark exports Granite's routers under the name that transformers gives them in memory.
constexpr auto kOfAnyModel = std::to_array<Respelling>({
    {".block_sparse_moe.router.weight", ".block_sparse_moe.router.layer.weight"},
});

// The others are what transformers' save_pretrained writes, or what its from_pretrained accepts.
constexpr auto kOfDeepseekV4 = std::to_array<Respelling>({
    {"model.", ""},
    {"embed_tokens.", "embed."},
    {"lm_head.", "head."},
    {"hc_head.hc_", "hc_head_"},
    {".attn.norm.", ".attn.kv_norm."},
});

constexpr auto kOfKimi = std::to_array<Respelling>({
    {"model.language_model.", "language_model.model."},
    {"language_model.model.blocks.", "language_model.model.layers."},
    {"lm_head.", "language_model.lm_head."},
});

constexpr auto kBesideTower = std::to_array<Respelling>({
    {"model.embed_tokens.", "model.language_model.embed_tokens."},
    {"model.layers.", "model.language_model.layers."},
    {"model.norm.", "model.language_model.norm."},
});

constexpr auto kWithoutTower = std::to_array<Respelling>({{"model.language_model.", "model."}});

std::span<const Respelling> respellings_of(std::string_view model_type) {
    if (model_type == "deepseek_v4") {
        return kOfDeepseekV4;
    }
    if (model_type == "kimi_k25") {
        return kOfKimi;
    }
    if (is_among(model_type, {"glm5_next", "qwen3_5", "qwen3_5_moe"})) {
        return kBesideTower;
    }
    if (is_among(model_type, {"glm5_next_text", "qwen3_5_text", "qwen3_5_moe_text"})) {
        return kWithoutTower;
    }
    return kOfAnyModel;
}

/// Applies each in turn, and says whether the name changed.
bool respell(std::string& name, std::span<const Respelling> respellings) {
    bool changed = false;
    for (const auto& [saved, published] : respellings) {
        const std::size_t at = saved.starts_with('.') ? name.find(saved) : name.rfind(saved, 0);
        if (at != std::string::npos) {
            name.replace(at, saved.size(), published);
            changed = true;
        }
    }
    return changed;
}

}  // namespace

void restore_published_names(std::string_view model_type, FolderContents& contents,
                             std::vector<std::string>& exclude_patterns) {
    const std::span<const Respelling> respellings = respellings_of(model_type);
    std::vector<StoredTensor>& tensors = contents.tensors;
    bool changed = false;
    for (StoredTensor& tensor : tensors) {
        changed = respell(tensor.name, respellings) || changed;
    }
    if (!changed) {
        return;
    }

    for (std::string& pattern : exclude_patterns) {
        respell(pattern, respellings);
    }
    std::ranges::sort(tensors, {}, &StoredTensor::name);
    if (const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
        twice != tensors.end()) {
        contents.problems.push_back(
            fmt::format("{}: tensor {} is stored twice, under different names",
                        twice->file->path().string(), twice->name));
    }
}

}  // namespace halfbyte
