"""Writes the trained model as a checkpoint in GLM-5.2's layout."""

import shutil
from pathlib import Path

from tokenizers import Tokenizer
from torch import Tensor

from ..model_fixtures.files import Json, Weights, write_json, write_weights
from . import shape
from .model import Model
from .problems import held_out_lines
from .text import END, STOP_TOKENS, TEMPLATE_FILE

_HELD_OUT_PROBLEMS = 300


def _config() -> Json:
    sparse_layers = shape.LAYERS - shape.DENSE_LAYERS
    return dict(
        architectures=["GlmMoeDsaForCausalLM"],
        model_type="glm_moe_dsa",
        dtype="bfloat16",
        vocab_size=shape.VOCABULARY,
        hidden_size=shape.HIDDEN,
        num_hidden_layers=shape.LAYERS,
        num_nextn_predict_layers=1,
        hidden_act="silu",
        rms_norm_eps=shape.NORM_EPSILON,
        tie_word_embeddings=False,
        max_position_embeddings=shape.MAX_POSITIONS,
        # Attention
        attention_bias=False,
        num_attention_heads=shape.HEADS,
        num_key_value_heads=shape.HEADS,
        q_lora_rank=shape.QUERY_RANK,
        kv_lora_rank=shape.LATENT_RANK,
        qk_nope_head_dim=shape.PLAIN_WIDTH,
        qk_rope_head_dim=shape.ROPE_WIDTH,
        v_head_dim=shape.VALUE_WIDTH,
        rope_interleave=True,
        rope_parameters=dict(rope_type="default", rope_theta=shape.ROPE_THETA),
        # The indexer
        index_n_heads=shape.INDEX_HEADS,
        index_head_dim=shape.INDEX_WIDTH,
        index_topk=shape.INDEX_TOP_K,
        indexer_types=shape.INDEXER_TYPES,
        index_topk_freq=2,  # the same pattern, for engines that ignore indexer_types
        index_skip_topk_offset=1,
        indexer_rope_interleave=True,
        index_share_for_mtp_iteration=True,
        # The feed-forward layers
        first_k_dense_replace=shape.DENSE_LAYERS,
        mlp_layer_types=["dense"] * shape.DENSE_LAYERS + ["sparse"] * sparse_layers,
        intermediate_size=shape.DENSE_WIDTH,
        moe_intermediate_size=shape.EXPERT_WIDTH,
        n_routed_experts=shape.EXPERTS,
        num_experts_per_tok=shape.EXPERTS_PER_TOKEN,
        n_shared_experts=1,
        routed_scaling_factor=shape.ROUTED_SCALE,
        scoring_func="sigmoid",
        topk_method="noaux_tc",
        norm_topk_prob=True,
        n_group=1,
        topk_group=1,
        moe_layer_freq=1,
        moe_router_dtype="float32",
    )


def _unstack(name: str, tensor: Tensor) -> Weights:
    """Training keeps a layer's experts together, and `gate_proj` together with `up_proj`."""
    module, _, leaf = name.rpartition(".")
    if module.endswith(".experts"):
        experts = [_unstack(f"{module}.{i}.{leaf}", expert) for i, expert in enumerate(tensor)]
        return {name: matrix for expert in experts for name, matrix in expert.items()}
    if leaf == "gate_up":
        return {f"{module}.gate_proj.weight": tensor[0], f"{module}.up_proj.weight": tensor[1]}
    return {f"{module}.down_proj.weight" if leaf == "down" else name: tensor}


def _stored_weights(model: Model) -> Weights:
    stored: Weights = {}
    for name, tensor in model.state_dict().items():
        prefix = "" if name.startswith("lm_head") else "model."
        rounded = tensor if name.endswith("e_score_correction_bias") else tensor.bfloat16()
        stored |= _unstack(prefix + name, rounded)
    return {name: tensor.clone() for name, tensor in stored.items()}


def export(model: Model, tokenizer: Tokenizer, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(folder, _stored_weights(model), shards=1)

    stop_ids = [tokenizer.token_to_id(token) for token in STOP_TOKENS]
    token_ids = dict(eos_token_id=stop_ids, pad_token_id=tokenizer.token_to_id(END))
    write_json(folder / "config.json", _config() | token_ids)
    sampling = dict(do_sample=True, temperature=1.0, top_p=0.95)
    write_json(folder / "generation_config.json", token_ids | sampling)

    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(
        folder / "tokenizer_config.json",
        dict(tokenizer_class="PreTrainedTokenizerFast", eos_token=END, pad_token=END),
    )
    shutil.copyfile(TEMPLATE_FILE, folder / TEMPLATE_FILE.name)
    (folder / "problems.jsonl").write_text(held_out_lines(_HELD_OUT_PROBLEMS, seed=0))
