"""The families whose layers all keep a key for every token: GLM-5.2, DeepSeek-V3 and others."""

from ..files import Json
from ..recipe import Recipe, base_config, latent_config
from ..sensitivity import Changes
from ..storage import Format, Quantization, by_name, in_rotation
from ..weights import Drawer


class _CopyingDrawer(Drawer):
    """GLM-4.7-Flash and DeepSeek store the embedding and the output head again in the MTP layer."""

    def mtp_layer(self, name: str) -> None:
        super().mtp_layer(name)
        self.weights[f"{name}.embed_tokens.weight"] = self.weights["model.embed_tokens.weight"]
        self.weights[f"{name}.shared_head.head.weight"] = self.weights["lm_head.weight"]


_GLM = latent_config(
    "glm_moe_dsa",
    "GlmMoeDsa",
    heads=4,
    num_hidden_layers=4,
    intermediate_size=256,
    moe_intermediate_size=128,
    rms_norm_eps=1e-5,
    q_lora_rank=96,
    v_head_dim=64,
    head_dim=32,
    qk_head_dim=64,
    rope_parameters=dict(rope_theta=10_000, rope_type="default"),
    rope_interleave=True,
    indexer_rope_interleave=True,
    index_n_heads=8,
    index_head_dim=64,
    index_topk=16,
    index_topk_freq=2,
    index_skip_topk_offset=1,
    index_topk_pattern=None,
    index_share_for_mtp_iteration=True,
    indexer_types=["full", "shared", "full", "shared"],
    mlp_layer_types=["dense", "sparse", "sparse", "sparse"],
    moe_router_dtype="float32",
)
_GLM_PROMPTS = (8, 33, 96, 130)

# The matrices that Z.ai's and DeepSeek's FP8 checkpoints leave alone.
_KEPT_IN_BF16 = r"embed_tokens|lm_head|shared_head|mlp\.gate\.|eh_proj|weights_proj"

_DEEPSEEK_YARN = dict(
    type="yarn",
    factor=40,
    original_max_position_embeddings=128,
    beta_fast=32,
    beta_slow=1,
    mscale=1.0,
    mscale_all_dim=1.0,
)
_QWEN_YARN = dict(rope_type="yarn", factor=8.0, original_max_position_embeddings=64)
_LLAMA3 = dict(
    rope_type="llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
)
_NO_ROPE_SCALING: Json = dict(rope_scaling=None)
_NO_GROUPS: Json = dict(n_group=1, topk_group=1)
_MULTIPLIERS: Json = dict(
    embedding_multiplier=12.0, attention_multiplier=0.3, residual_multiplier=0.5, logits_scaling=6.0
)
_NEUTRAL: Json = dict.fromkeys(_MULTIPLIERS, 1.0) | dict(attention_multiplier=32**-0.5)
_NO_MULTIPLIERS: Changes = {key: {key: value} for key, value in _NEUTRAL.items()}

RECIPES = {
    "glm-bf16": Recipe(1, _GLM, _GLM_PROMPTS),
    "glm-quark-mxfp4": Recipe(
        11,
        _GLM,
        _GLM_PROMPTS,
        storage=lambda: by_name({r"\.mlp\.experts\.": Format.MXFP4}),
        quantization=Quantization.QUARK,
    ),
    "glm-fp8": Recipe(
        12,
        _GLM,
        _GLM_PROMPTS,
        storage=lambda: by_name({_KEPT_IN_BF16: Format.BF16, "": Format.FP8_BLOCK}),
        quantization=Quantization.FP8,
    ),
    "glm-mixed": Recipe(
        21,
        latent_config(
            "glm_moe_dsa",
            "GlmMoeDsa",
            heads=5,
            hidden_size=96,
            vocab_size=387,
            num_hidden_layers=4,
            intermediate_size=160,
            rms_norm_eps=1e-5,
            q_lora_rank=96,
            kv_lora_rank=160,
            n_routed_experts=5,
            num_experts_per_tok=2,
            rope_parameters=dict(rope_theta=50_000, rope_type="default"),
            index_n_heads=7,
            index_head_dim=96,
            index_topk=16,
            index_topk_pattern="FSSF",
        ),
        prompt_lengths=(15, 16, 17, 200, 301),
        storage=lambda: in_rotation(
            {
                r"layers\.4\.": Format.BF16,
                "embed_tokens": Format.MXFP4,
                "lm_head": Format.FP8_BLOCK,
                r"0\.self_attn\.kv_b_proj": Format.MXFP4,
                r"1\.self_attn\.kv_b_proj": Format.FP8_BLOCK,
                r"2\.self_attn\.kv_b_proj": Format.F16,
                r"3\.self_attn\.kv_b_proj": Format.F32,
            }
        ),
        quantization=Quantization.QUARK,
        dead_excludes=("model.decoder.*",),
        shards=3,
        features={"sparsity": dict(index_topk=4096), "indexer bias": r"k_norm\.bias"},
    ),
    "glm-wide": Recipe(
        22,
        _GLM
        | dict(
            hidden_size=128,
            vocab_size=387,
            num_hidden_layers=3,
            num_attention_heads=8,
            num_key_value_heads=8,
            v_head_dim=32,
            q_lora_rank=64,
            moe_intermediate_size=256,
            indexer_types=["full", "shared", "full"],
            mlp_layer_types=["dense", "sparse", "sparse"],
        ),
        storage=lambda: in_rotation(
            {
                r"layers\.2\.mlp\.experts\.[0-3]\.": Format.FP8_BLOCK,
                r"mlp\.experts\.": Format.MXFP4,
                "lm_head": Format.FP8_BLOCK,
            }
        ),
        quantization=Quantization.QUARK,
    ),
    "glm4-moe-lite": Recipe(
        31,
        latent_config(
            "glm4_moe_lite",
            "Glm4MoeLite",
            heads=3,
            rms_norm_eps=1e-5,
            q_lora_rank=64,
            qk_nope_head_dim=64,
            attention_bias=True,
            n_routed_experts=6,
            num_experts_per_tok=2,
            routed_scaling_factor=1.8,
            rope_theta=1_000_000,
            rope_scaling=None,
            rope_interleave=False,
        ),
        drawer=_CopyingDrawer,
        features={
            "RoPE pairing": dict(rope_interleave=True),
            "query bias": r"q_a_proj\.bias",
            "latent bias": r"mqa\.bias",
            "output bias": r"o_proj\.bias",
            "router bias": "correction_bias",
        },
    ),
    "deepseek-v3": Recipe(
        32,
        latent_config(
            "deepseek_v3",
            "DeepseekV3",
            heads=2,
            q_lora_rank=None,
            v_head_dim=64,
            n_shared_experts=2,
            n_group=4,
            topk_group=2,
            max_position_embeddings=5120,
            rope_theta=10_000,
            rope_scaling=_DEEPSEEK_YARN | dict(mscale=0.3, mscale_all_dim=0.7),
        ),
        features={
            "YaRN": _NO_ROPE_SCALING,
            "YaRN's magnitude": dict(
                rope_scaling=_DEEPSEEK_YARN | dict(mscale=0.7, mscale_all_dim=0.7)
            ),
            "expert groups": _NO_GROUPS,
            "normalised weights": dict(norm_topk_prob=False),
        },
    ),
    "deepseek-v32": Recipe(
        33,
        latent_config(
            "deepseek_v32",
            "DeepseekV32",
            heads=2,
            qk_rope_head_dim=64,
            n_routed_experts=9,
            n_group=3,
            topk_group=2,
            max_position_embeddings=5120,
            rope_theta=10_000,
            rope_scaling=_DEEPSEEK_YARN,
            index_n_heads=8,
            index_head_dim=128,
            index_topk=24,
        ),
        storage=lambda: by_name({_KEPT_IN_BF16: Format.BF16, "": Format.FP8_BLOCK_E8M0}),
        quantization=Quantization.FP8,
        drawer=_CopyingDrawer,
        features={
            "YaRN's attention scale": dict(
                rope_scaling=_DEEPSEEK_YARN | dict(mscale=1e-9, mscale_all_dim=1e-9)
            ),
            "expert groups": _NO_GROUPS,
            "sparsity": dict(index_topk=4096),
        },
    ),
    "llama": Recipe(
        41,
        base_config(
            "llama",
            "Llama",
            hidden_size=96,
            num_hidden_layers=3,
            intermediate_size=128,
            dtype="float16",
            num_attention_heads=3,
            num_key_value_heads=1,
            rms_norm_eps=1e-5,
            tie_word_embeddings=True,
            attention_bias=False,
            mlp_bias=False,
            rope_theta=10_000.0,
            rope_scaling=_LLAMA3,
        ),
        storage=lambda: by_name({"": Format.F16}),
        features={"Llama 3's RoPE": _NO_ROPE_SCALING},
    ),
    "qwen2": Recipe(
        42,
        base_config(
            "qwen2",
            "Qwen2",
            hidden_size=128,
            num_hidden_layers=2,
            intermediate_size=96,
            num_attention_heads=4,
            num_key_value_heads=2,
            use_sliding_window=False,
            sliding_window=16,
            max_window_layers=1,
            rope_theta=10_000.0,
            rope_scaling=dict(type="linear", factor=4.0),
        ),
        features={
            "linear RoPE": _NO_ROPE_SCALING,
            "query bias": r"q_proj\.bias",
            "key bias": r"k_proj\.bias",
            "value bias": r"v_proj\.bias",
        },
    ),
    "qwen3": Recipe(
        43,
        base_config(
            "qwen3",
            "Qwen3",
            num_hidden_layers=3,
            intermediate_size=96,
            tie_word_embeddings=True,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=64,
            attention_bias=False,
            max_position_embeddings=512,
            rope_theta=10_000.0,
            rope_scaling=_QWEN_YARN,
        ),
        features={
            "YaRN": _NO_ROPE_SCALING,
            "YaRN's magnitude": dict(rope_scaling=_QWEN_YARN | dict(attention_factor=1.0)),
            "query norm": r"q_norm",
            "key norm": r"k_norm",
        },
    ),
    "qwen3-moe": Recipe(
        44,
        base_config(
            "qwen3_moe",
            "Qwen3Moe",
            num_hidden_layers=3,
            intermediate_size=96,
            mlp_only_layers=[1],
            decoder_sparse_step=1,
            num_attention_heads=4,
            num_key_value_heads=4,
            head_dim=32,
            attention_bias=True,
            num_experts=10,
            num_experts_per_tok=3,
            moe_intermediate_size=32,
            norm_topk_prob=False,
            rope_parameters=dict(rope_theta=1_000_000.0, rope_type="default"),
        ),
        features={
            "un-normalised weights": dict(norm_topk_prob=True),
            "output bias": r"o_proj\.bias",
        },
    ),
    "qwen3-moe-wide": Recipe(
        45,
        base_config(
            "qwen3_moe",
            "Qwen3Moe",
            num_hidden_layers=2,
            intermediate_size=128,
            mlp_only_layers=[0],
            decoder_sparse_step=1,
            tie_word_embeddings=True,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=32,
            attention_bias=True,
            num_experts=4,
            num_experts_per_tok=2,
            moe_intermediate_size=128,
            norm_topk_prob=True,
            rope_parameters=dict(rope_theta=1_000_000.0, rope_type="default"),
        ),
        features={"output bias": r"o_proj\.bias"},
    ),
    "granite": Recipe(
        46,
        base_config(
            "granite",
            "Granite",
            num_hidden_layers=2,
            intermediate_size=128,
            num_attention_heads=2,
            num_key_value_heads=1,
            attention_bias=True,
            rms_norm_eps=0.5,  # so large that scaling it wrongly shows
            rope_theta=10_000.0,
            **_MULTIPLIERS,
        ),
        features=_NO_MULTIPLIERS | {"the epsilon's scale": dict(rms_norm_eps=0.125)},
    ),
    "granite-moe": Recipe(
        47,
        base_config(
            "granitemoe",
            "GraniteMoe",
            hidden_size=128,
            num_hidden_layers=2,
            intermediate_size=64,
            tie_word_embeddings=True,
            num_attention_heads=4,
            num_key_value_heads=2,
            num_local_experts=4,
            num_experts_per_tok=2,
            rope_theta=10_000.0,
            **_MULTIPLIERS,
        ),
        features=_NO_MULTIPLIERS,
    ),
}
