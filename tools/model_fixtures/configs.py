"""How transformers understands a range of configs: their defaults, layer patterns and RoPE."""

import json
from pathlib import Path

import transformers

from .files import Json
from .loading import empty_model, layer_kinds

_MODEL_TYPES = (
    "glm_moe_dsa",
    "glm4_moe_lite",
    "deepseek_v3",
    "deepseek_v32",
    "llama",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "granite",
    "granitemoe",
)
_SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "rms_norm_eps",
    "q_lora_rank",
    "kv_lora_rank",
    "qk_nope_head_dim",
    "v_head_dim",
    "index_n_heads",
    "index_head_dim",
    "index_topk",
    "num_local_experts",
    "num_experts_per_tok",
    "moe_intermediate_size",
    "n_shared_experts",
    "n_group",
    "topk_group",
    "norm_topk_prob",
    "routed_scaling_factor",
    "max_position_embeddings",
)
_YARN = dict(rope_type="yarn", factor=40, original_max_position_embeddings=4096)
_LLAMA3 = dict(
    rope_type="llama3",
    factor=32.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=8192,
)
_VARIATIONS: list[tuple[str, Json]] = [
    ("glm_moe_dsa", dict(rope_parameters=dict(rope_theta=8e6), head_dim=192)),
    ("glm_moe_dsa", dict(index_topk_freq=4, index_skip_topk_offset=3, num_experts=32)),
    ("glm_moe_dsa", dict(index_topk_freq=3, first_k_dense_replace=0)),
    ("glm_moe_dsa", dict(index_topk_freq=2, index_topk_pattern="FSSFFSSS")),
    ("glm_moe_dsa", dict(index_topk_pattern="FSSFFSSS", indexer_types=["full", "shared"] * 4)),
    ("glm4_moe_lite", dict(mlp_layer_types=["sparse", "dense"] * 4, q_lora_rank=None)),
    ("deepseek_v32", dict(rope_scaling=_YARN | dict(mscale=1.0, mscale_all_dim=1.0))),
    ("deepseek_v3", dict(rope_scaling=_YARN | dict(mscale=0.707, mscale_all_dim=1.2))),
    ("deepseek_v3", dict(rope_parameters=_YARN | dict(mscale_all_dim=0.5, rope_theta=5e4))),
    ("deepseek_v3", dict(rope_scaling=_YARN | dict(beta_fast=1.0, beta_slow=1.0, truncate=False))),
    ("llama", dict(rope_theta=5e5, rope_scaling=_LLAMA3, max_position_embeddings=131072)),
    ("llama", dict(rope_scaling=dict(type="linear", factor=3.0), head_dim=64)),
    ("llama", dict(rope_scaling=dict(type="dynamic", factor=2.0), num_key_value_heads=8)),
    ("llama", dict(rope_theta=1e5, rope_scaling=None, rope_parameters=dict(rope_theta=2e4))),
    ("qwen2", dict(rope_theta=1e6, rope_scaling=dict(type="yarn", factor=4.0))),
    ("qwen2", dict(num_attention_heads=16, num_key_value_heads=None, use_sliding_window=True)),
    ("qwen3", dict(rope_parameters=_YARN | dict(factor=None, mscale=1.0, mscale_all_dim=2.0))),
    ("qwen3", dict(rope_scaling=_YARN | dict(attention_factor=0.8, beta_fast=8, truncate=False))),
    ("qwen3", dict(rope_scaling=_YARN, original_max_position_embeddings=1024)),
    ("qwen3_moe", dict(decoder_sparse_step=2, mlp_only_layers=[3], num_local_experts=16)),
    ("granitemoe", dict(attention_multiplier=0.015625, intermediate_size=512, rope_theta=1.5e6)),
]


def _describe(config: Json) -> Json:
    model = empty_model(config)
    attention = model.layers[0].self_attn
    rotary = type(model.rotary_emb)(model.config)
    sizes = {key: getattr(model.config, key) or 0 for key in _SIZES if hasattr(model.config, key)}
    if not hasattr(model.config, "kv_lora_rank"):
        sizes |= dict(
            head_dim=attention.head_dim, num_key_value_heads=model.config.num_key_value_heads
        )
    if model.config.rope_parameters["rope_type"] == "yarn":
        del sizes["max_position_embeddings"]  # YaRN may allow more
    kinds = layer_kinds(model)
    return dict(
        config=config,
        sizes={key: float(value) for key, value in sizes.items()},
        indexers="".join(str(int(kind.has_indexer)) for kind in kinds),
        experts="".join(str(int(kind.has_experts)) for kind in kinds),
        attention_scale=attention.scaling,
        magnitude=rotary.attention_scaling,
        frequencies=[float(f"{value:.9g}") for value in rotary.inv_freq.tolist()],
    )


def write_config_cases(path: Path) -> None:
    configs: list[Json] = [dict(model_type=model_type) for model_type in _MODEL_TYPES]
    configs += [dict(model_type=name, num_hidden_layers=8) | keys for name, keys in _VARIATIONS]
    lines = ",\n".join(json.dumps(_describe(config)) for config in configs)
    path.write_text(f'{{"transformers": "{transformers.__version__}", "cases": [\n{lines}\n]}}\n')
