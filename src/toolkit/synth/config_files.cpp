#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/json.h"
#include "checkpoint/quark_config.h"
#include "toolkit/synth/side_files.h"

namespace halfbyte {

std::string config_json(const SynthOptions& options, std::span<const std::string> unquantized) {
    const SynthWidths& widths = options.widths;
    const int layers = options.dense_layers + options.moe_layers;
    const std::vector<TokenId> stops = stop_tokens(options.vocab_size);

    const Json config = {
        {"architectures", Json::array({"GlmMoeDsaForCausalLM"})},
        {"model_type", "glm_moe_dsa"},
        {"dtype", "bfloat16"},
        {"vocab_size", options.vocab_size},
        {"eos_token_id", stops},
        {"pad_token_id", stops.front()},
        {"tie_word_embeddings", false},
        {"max_position_embeddings", 1 << 20},
        {"hidden_size", widths.hidden},
        {"rms_norm_eps", 1e-5},
        {"num_hidden_layers", layers},
        {"num_nextn_predict_layers", options.mtp ? 1 : 0},

        {"num_attention_heads", widths.heads},
        {"num_key_value_heads", widths.heads},
        {"attention_bias", false},
        {"q_lora_rank", widths.q_rank},
        {"kv_lora_rank", widths.kv_rank},
        {"qk_nope_head_dim", widths.plain},
        {"qk_rope_head_dim", widths.rope},
        {"qk_head_dim", widths.plain + widths.rope},
        {"v_head_dim", widths.value},
        {"rope_interleave", true},
        {"rope_parameters", {{"rope_theta", 8'000'000}, {"rope_type", "default"}}},

        {"index_n_heads", widths.index_heads},
        {"index_head_dim", widths.index_head},
        {"index_topk", widths.index_top_k},
        {"index_share_for_mtp_iteration", true},
        {"indexer_rope_interleave", true},
        {"indexer_types", std::vector<std::string>(layers, "full")},

        {"hidden_act", "silu"},
        {"first_k_dense_replace", options.dense_layers},
        {"intermediate_size", widths.dense},
        {"moe_intermediate_size", widths.expert},
        {"n_routed_experts", options.experts},
        {"num_experts_per_tok", std::min(widths.experts_per_token, options.experts)},
        {"n_shared_experts", 1},
        {"n_group", 1},
        {"topk_group", 1},
        {"scoring_func", "sigmoid"},
        {"topk_method", "noaux_tc"},
        {"norm_topk_prob", true},
        {"routed_scaling_factor", 2.5},
        {"moe_router_dtype", "float32"},

        {"quantization_config", quark_config(WeightFormat::mxfp4, unquantized)},
    };
    return config.dump(2) + "\n";
}

std::string generation_config_json(int vocab_size) {
    const std::vector<TokenId> stops = stop_tokens(vocab_size);
    const Json config = {
        {"eos_token_id", stops}, {"pad_token_id", stops.front()},
        {"do_sample", true},     {"temperature", 1.0},
        {"top_p", 0.95},
    };
    return config.dump(2) + "\n";
}

}  // namespace halfbyte
