"""What a checkpoint is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .files import Json
from .sensitivity import Changes
from .storage import Quantization, Storage, by_name
from .weights import Drawer


@dataclass(frozen=True)
class Recipe:
    seed: int
    config: Json
    prompt_lengths: tuple[int, ...] = (8, 33, 96)
    drawer: type[Drawer] = Drawer
    # A factory, since a rotation of formats counts the tensors that it has seen.
    storage: Callable[[], Storage] = lambda: by_name({})
    quantization: Quantization | None = None
    dead_excludes: tuple[str, ...] = ()
    shards: int = 1
    # How many tokens are tried at each place of a prompt; by default, all.
    candidates: int | None = None
    # Changes that must move the results by more than BF16 arithmetic does.
    features: Changes = field(default_factory=dict)
    # Changes that need only show in float32.
    details: Changes = field(default_factory=dict)


def base_config(model_type: str, name: str, **keys: object) -> Json:
    common = dict(
        model_type=model_type,
        architectures=[f"{name}ForCausalLM"],
        dtype="bfloat16",
        hidden_act="silu",
        hidden_size=64,
        vocab_size=384,
        tie_word_embeddings=False,
        max_position_embeddings=4096,
        rms_norm_eps=1e-6,
    )
    return common | keys


def with_tower(model_type: str, name: str, text: Json, tower: Json) -> Json:
    """The config of a model that also reads images."""
    return dict(
        model_type=model_type,
        architectures=[f"{name}ForConditionalGeneration"],
        tie_word_embeddings=text["tie_word_embeddings"],
        text_config={key: value for key, value in text.items() if key != "architectures"},
        vision_config=dict(hidden_size=32, intermediate_size=32, patch_size=2) | tower,
    )


def latent_config(model_type: str, name: str, heads: int, **keys: object) -> Json:
    common = dict(
        num_hidden_layers=3,
        first_k_dense_replace=1,
        intermediate_size=96,
        num_attention_heads=heads,
        num_key_value_heads=heads,
        attention_bias=False,
        q_lora_rank=32,
        kv_lora_rank=32,
        qk_nope_head_dim=32,
        qk_rope_head_dim=32,
        v_head_dim=32,
        n_routed_experts=8,
        num_experts_per_tok=3,
        n_shared_experts=1,
        moe_intermediate_size=32,
        n_group=1,
        topk_group=1,
        norm_topk_prob=True,
        routed_scaling_factor=2.5,
        scoring_func="sigmoid",
        topk_method="noaux_tc",
        moe_layer_freq=1,
        num_nextn_predict_layers=1,
    )
    return base_config(model_type, name, **(common | keys))
