#include "model/config.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/strings.h"
#include "checkpoint/config_reader.h"
#include "checkpoint/quantization_config.h"
#include "model/arch/architectures.h"
#include "model/rope_config.h"

namespace halfbyte {
namespace {

// Far beyond any real model, yet low enough that the side of a matrix fits an int.
constexpr int kMaxTokens = 1 << 24;
constexpr int kMaxWidth = 1 << 20;
constexpr int kMaxHeads = 4096;
constexpr int kMaxHeadWidth = 4096;
constexpr int kMaxLayers = 1024;
constexpr int kMaxExperts = 4096;
constexpr int kMaxSharedExperts = 64;
constexpr int kMaxMtpLayers = 16;

constexpr int kWidthStep = 32;

const Architecture* find_architecture(const ConfigReader& reader) {
    const std::string type = reader.text("model_type");
    std::string known;
    for (const Architecture& architecture : known_architectures()) {
        if (architecture.model_type == type) {
            return &architecture;
        }
        known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.model_type);
    }
    const std::vector<std::string> classes = reader.texts("architectures");
    reader.invalid("model_type",
                   fmt::format("is {}{}, an unknown architecture; the supported ones are {}",
                               type.empty() ? "missing" : '"' + type + '"',
                               classes.empty() ? "" : " (" + classes.front() + ")", known));
    return nullptr;
}

class ModelReader {
public:
    ModelReader(const ConfigReader& reader, const Architecture& architecture)
        : reader_(reader.with_defaults(architecture.defaults)), architecture_(architecture) {}

    ModelConfig read() && {
        config_.model_type = architecture_.model_type;
        config_.vocab_size = reader_.integer("vocab_size", 1, kMaxTokens);
        config_.hidden_size = width("hidden_size", kMaxWidth);
        config_.heads = reader_.integer("num_attention_heads", 1, kMaxHeads);
        config_.norm_epsilon = reader_.number("rms_norm_eps", 1e-30, 1);
        config_.tied_embeddings = reader_.flag("tie_word_embeddings");
        config_.layers.resize(reader_.integer("num_hidden_layers", 1, kMaxLayers));

        if (architecture_.latent_attention) {
            read_latent_attention();
            config_.mtp_layers = reader_.integer(
                first_set({"num_nextn_predict_layers", "num_mtp_layers"}), 0, kMaxMtpLayers, 0);
        } else {
            read_grouped_query_attention();
        }
        if (architecture_.indexer) {
            read_indexer();
        }
        if (architecture_.multipliers) {
            read_multipliers();
        }
        refuse_sliding_window();
        read_feed_forward();
        return std::move(config_);
    }

private:
    int layer_count() const { return static_cast<int>(config_.layers.size()); }

    /// Of the spellings of one setting, the one in use, or else the last.
    std::string first_set(std::initializer_list<const char*> keys) const {
        const auto found = std::ranges::find_if(keys, [&](auto key) { return reader_.has(key); });
        return found != keys.end() ? *found : *std::prev(keys.end());
    }

    int width(const std::string& key, int max, std::optional<int> if_unset = {}) const {
        const int value = reader_.integer(key, 1, max, if_unset);
        if (value % kWidthStep != 0 && (reader_.has(key) || reader_.all_valid())) {
            reader_.unsupported(key, fmt::format("is {}, but only multiples of {} are supported",
                                                 value, kWidthStep));
        }
        return value;
    }

    /// A rule between values, which says nothing once one of them may be a stand-in.
    void require(bool holds, const std::string& key, const std::string& cause) const {
        if (!holds && reader_.all_valid()) {
            reader_.invalid(key, cause);
        }
    }

    void support_only(const std::string& key, const std::string& supported) const {
        if (const std::string value = reader_.text(key, supported); value != supported) {
            reader_.unsupported(
                key, fmt::format(R"(is "{}", but only "{}" is supported)", value, supported));
        }
    }

    /// Sets a flag of every layer from a list that holds one of two words for each.
    void read_layer_flags(const std::string& key, const std::vector<std::string>& words,
                          std::string_view yes, std::string_view no, bool LayerConfig::* flag) {
        if (words.size() != config_.layers.size()) {
            require(false, key,
                    fmt::format("has {} entries, but num_hidden_layers is {}", words.size(),
                                layer_count()));
            return;
        }
        for (std::size_t i = 0; i < words.size(); ++i) {
            config_.layers[i].*flag = words[i] == yes;
            if (words[i] != yes && words[i] != no) {
                reader_.invalid(key, fmt::format(R"(holds "{}", which is neither "{}" nor "{}")",
                                                 words[i], yes, no));
            }
        }
    }

    /// Returns the correction of the attention scale.
    double read_rope(int rope_width, RopePairing pairing) {
        RopeConfig rope = read_rope_config(reader_, rope_width);
        config_.rope = std::move(rope.rope);
        config_.rope.pairing = pairing;
        config_.max_positions = rope.max_positions;
        return rope.latent_scale_correction;
    }

    void read_latent_attention() {
        LatentConfig& latent = config_.latent.emplace();
        const bool has_q_rank = reader_.has("q_lora_rank") || architecture_.indexer;
        latent.q_rank = has_q_rank ? width("q_lora_rank", kMaxWidth) : 0;
        latent.kv_rank = width("kv_lora_rank", kMaxWidth);
        latent.plain_width = width("qk_nope_head_dim", kMaxHeadWidth);
        latent.value_width = width("v_head_dim", kMaxHeadWidth);
        // As in vLLM, SGLang and the models' own code; transformers fixes it at 1e-6.
        latent.norm_epsilon = config_.norm_epsilon;

        const int rope_width = width("qk_rope_head_dim", kMaxHeadWidth);
        const double correction =
            read_rope(rope_width, reader_.flag("rope_interleave") ? RopePairing::adjacent
                                                                  : RopePairing::halves);
        config_.attention_scale = correction / std::sqrt(latent.plain_width + rope_width);
        config_.input_bias = config_.output_bias = reader_.flag("attention_bias");
    }

    void read_grouped_query_attention() {
        GroupedQueryConfig& attention = config_.grouped_query.emplace();
        attention.kv_heads = reader_.integer("num_key_value_heads", 1, kMaxHeads, config_.heads);
        require(config_.heads % attention.kv_heads == 0, "num_key_value_heads",
                fmt::format("is {}, which does not divide num_attention_heads, {}",
                            attention.kv_heads, config_.heads));
        attention.head_width =
            width("head_dim", kMaxHeadWidth, config_.hidden_size / config_.heads);
        require(
            attention.head_width > 0 && attention.head_width <= kMaxHeadWidth,
            "num_attention_heads",
            fmt::format("is {}, which makes heads {} wide", config_.heads, attention.head_width));
        attention.head_norms = architecture_.head_norms;

        read_rope(attention.head_width, RopePairing::halves);
        config_.attention_scale = 1 / std::sqrt(attention.head_width);
        config_.output_bias = !architecture_.qkv_bias && reader_.flag("attention_bias");
        config_.input_bias = architecture_.qkv_bias || config_.output_bias;
    }

    void read_multipliers() {
        const auto factor = [&](const char* key) { return reader_.number(key, 1e-4, 1e4); };
        config_.attention_scale = factor("attention_multiplier");
        config_.multipliers = {.embedding = factor("embedding_multiplier"),
                               .residual = factor("residual_multiplier"),
                               .logits = 1 / factor("logits_scaling")};
    }

    void read_indexer() {
        IndexerConfig& indexer = config_.indexer.emplace();
        indexer.heads = reader_.integer("index_n_heads", 1, kMaxHeads);
        indexer.head_width = width("index_head_dim", kMaxHeadWidth);
        indexer.top_k = reader_.integer("index_topk", 1, kMaxTokens);
        indexer.pairing = *architecture_.indexer;
        indexer.shared_by_draft_steps = reader_.flag("index_share_for_mtp_iteration");
        require(indexer.head_width >= config_.rope.width(), "index_head_dim",
                fmt::format("is {}, which is below qk_rope_head_dim", indexer.head_width));

        // transformers ignores these flags here and other engines obey them, so a value other
        // than the usual one has no agreed meaning.
        const bool adjacent = indexer.pairing == RopePairing::adjacent;
        for (const auto& [key, usual] :
             {std::pair("rope_interleave", true), std::pair("indexer_rope_interleave", adjacent)}) {
            if (reader_.flag(key, usual) != usual) {
                reader_.unsupported(key, fmt::format("is {}, but {} is supported only with {}",
                                                     !usual, config_.model_type, usual));
            }
        }
        config_.rope.pairing = RopePairing::adjacent;

        for (LayerConfig& layer : config_.layers) {
            layer.has_indexer = true;
        }
        if (architecture_.index_sharing) {
            read_index_sharing();
        }
    }

    void read_index_sharing() {
        const std::string key =
            first_set({"indexer_types", "index_topk_pattern", "index_skip_topk_offset"});
        if (key == "index_skip_topk_offset") {
            const int period = std::max(reader_.integer("index_topk_freq", 0, kMaxLayers, 1), 1);
            const int offset = reader_.integer(key, 0, kMaxLayers, 2);
            for (int i = 0; i < layer_count(); ++i) {
                config_.layers[i].has_indexer = std::max(i - offset + 1, 0) % period == 0;
            }
        } else {
            std::vector<std::string> words = spell_out(reader_.texts(key));
            // The list may go on to the MTP layers, which always have an indexer.
            if (std::ssize(words) == layer_count() + config_.mtp_layers) {
                words.resize(layer_count());
            }
            read_layer_flags(key, words, "full", "shared", &LayerConfig::has_indexer);
        }
        require(config_.layers.front().has_indexer, key,
                "leaves the first layer without an indexer, and it has none to share");
    }

    /// Turns a pattern such as "FSS" into one word a layer.
    static std::vector<std::string> spell_out(std::vector<std::string> words) {
        if (words.size() != 1 || words.front().find_first_not_of("FS") != std::string::npos) {
            return words;
        }
        std::vector<std::string> spelled;
        for (const char letter : words.front()) {
            spelled.emplace_back(letter == 'F' ? "full" : "shared");
        }
        return spelled;
    }

    void refuse_sliding_window() const {
        const bool slides = architecture_.may_slide && reader_.flag("use_sliding_window") &&
                            reader_.has("sliding_window");
        const int window = slides ? reader_.integer("sliding_window", 1, 1 << 30) : 0;
        // A window that spans the whole context hides nothing.
        const bool harmless = window >= config_.max_positions;

        const std::vector<std::string> types = reader_.texts("layer_types");
        for (const std::string& type : types) {
            const bool is_indexed =
                is_among(type, {"indexed_attention", "deepseek_sparse_attention"});
            if (!is_among(type, {"full_attention", "attention"}) &&
                !(is_indexed && architecture_.indexer) &&
                !(type == "sliding_attention" && harmless)) {
                reader_.unsupported("layer_types",
                                    fmt::format("holds \"{}\", which is not supported", type));
            }
        }
        // In qwen3_moe, the window applies to every layer.
        const bool some_layer_slides =
            architecture_.experts == Architecture::Experts::qwen ||
            (slides && types.empty() &&
             reader_.integer("max_window_layers", 0, kMaxLayers) < layer_count());
        if (slides && some_layer_slides && !harmless) {
            reader_.unsupported(
                "use_sliding_window",
                fmt::format("is true with a sliding_window of {}, but sliding-window "
                            "attention is not supported",
                            window));
        }
    }

    void read_feed_forward() {
        if (reader_.text("hidden_act") != "swish") {
            support_only("hidden_act", "silu");
        }
        if (reader_.flag("mlp_bias")) {
            reader_.unsupported("mlp_bias", "is true, but feed-forward biases are not supported");
        }
        if (architecture_.experts == Architecture::Experts::deepseek) {
            read_deepseek_experts();
        } else if (architecture_.experts == Architecture::Experts::qwen) {
            read_qwen_experts();
        } else if (architecture_.experts == Architecture::Experts::granite) {
            read_granite_experts();
        }
        const bool has_dense = !std::ranges::all_of(config_.layers, &LayerConfig::has_experts);
        config_.dense_width = has_dense ? width("intermediate_size", kMaxWidth)
                                        : reader_.integer("intermediate_size", 0, kMaxWidth, 0);
    }

    bool needs_experts() const {
        return config_.mtp_layers > 0 ||
               std::ranges::any_of(config_.layers, &LayerConfig::has_experts);
    }

    MoeConfig& read_experts(const std::string& count_key,
                            const std::string& width_key = "moe_intermediate_size") {
        MoeConfig& moe = config_.moe.emplace();
        moe.experts = reader_.integer(count_key, 1, kMaxExperts);
        moe.top_k = reader_.integer("num_experts_per_tok", 1, kMaxExperts);
        moe.expert_width = width(width_key, kMaxWidth);
        moe.normalize = reader_.flag("norm_topk_prob");
        require(moe.top_k <= moe.experts, "num_experts_per_tok",
                fmt::format("is {}, but {} is only {}", moe.top_k, count_key, moe.experts));
        return moe;
    }

    void read_deepseek_experts() {
        if (reader_.has("mlp_layer_types")) {
            read_layer_flags("mlp_layer_types", reader_.texts("mlp_layer_types"), "sparse", "dense",
                             &LayerConfig::has_experts);
        } else {
            const int dense_layers = reader_.integer("first_k_dense_replace", 0, kMaxLayers);
            for (int i = dense_layers; i < layer_count(); ++i) {
                config_.layers[i].has_experts = true;
            }
        }
        if (!needs_experts()) {
            return;
        }

        MoeConfig& moe =
            read_experts(first_set({"num_local_experts", "num_experts", "n_routed_experts"}));
        moe.shared_width =
            moe.expert_width * reader_.integer("n_shared_experts", 0, kMaxSharedExperts, 0);
        moe.scale = reader_.number("routed_scaling_factor", 0, 1e3);
        read_expert_groups(moe);
        support_only("scoring_func", "sigmoid");
        support_only("topk_method", "noaux_tc");
        if (reader_.integer("moe_layer_freq", 1, kMaxLayers, 1) != 1) {
            reader_.unsupported("moe_layer_freq", "is not 1, which alone is supported");
        }
    }

    void read_expert_groups(MoeConfig& moe) const {
        moe.groups = reader_.integer("n_group", 1, kMaxExperts, 1);
        moe.top_groups = reader_.integer("topk_group", 1, kMaxExperts, 1);
        // A group is ranked by its two best experts.
        const int group_size = moe.experts / moe.groups;
        require(
            moe.experts % moe.groups == 0 && (moe.groups == 1 || group_size >= 2), "n_group",
            fmt::format("is {}, which does not split {} experts into equal groups of two or more",
                        moe.groups, moe.experts));
        require(moe.top_groups <= moe.groups, "topk_group",
                fmt::format("is {}, but n_group is only {}", moe.top_groups, moe.groups));
        require(moe.top_k <= moe.top_groups * group_size, "topk_group",
                fmt::format("is {}, which leaves fewer experts than num_experts_per_tok",
                            moe.top_groups));
    }

    void read_qwen_experts() {
        const std::string count_key = first_set({"num_local_experts", "num_experts"});
        const bool has_experts = reader_.integer(count_key, 0, kMaxExperts) > 0;
        const int step = reader_.integer("decoder_sparse_step", 1, kMaxLayers, 1);
        const std::vector<int> dense = reader_.integers("mlp_only_layers", 0, kMaxLayers);
        for (int i = 0; i < layer_count(); ++i) {
            config_.layers[i].has_experts =
                has_experts && (i + 1) % step == 0 && std::ranges::find(dense, i) == dense.end();
        }
        if (needs_experts()) {
            read_experts(count_key).scoring = RouterScoring::softmax;
        }
    }

    void read_granite_experts() {
        for (LayerConfig& layer : config_.layers) {
            layer.has_experts = true;
        }
        MoeConfig& moe = read_experts("num_local_experts", "intermediate_size");
        // A softmax over the chosen logits is one over them all, normalized.
        moe.scoring = RouterScoring::softmax;
        moe.normalize = true;
        moe.module = "block_sparse_moe";
        moe.router = "router.layer";
    }

    const ConfigReader reader_;
    const Architecture& architecture_;
    ModelConfig config_;
};

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& file) {
    CheckedModelConfig checked = check_model_config(file);
    if (!checked.problems.empty()) {
        throw Error(summarize_problems(checked.problems));
    }
    return std::move(*checked.config);
}

CheckedModelConfig check_model_config(const std::filesystem::path& file) {
    try {
        if (std::error_code ignored;
            !std::filesystem::exists(file, ignored) &&
            std::filesystem::exists(file.parent_path() / kQuantizeJournalFile, ignored)) {
            fail("{}: halfbyte quantize did not finish it; the same command carries on",
                 file.parent_path().string());
        }
        const ConfigReader reader(file);
        std::optional<ModelConfig> config;
        if (const Architecture* architecture = find_architecture(reader)) {
            config = ModelReader(reader, *architecture).read();
        }
        check_quantization_method(reader);
        return {reader.all_valid() ? std::move(config) : std::nullopt, reader.problems()};
    } catch (const Error& error) {
        return {std::nullopt, {error.what()}};
    }
}

}  // namespace halfbyte
