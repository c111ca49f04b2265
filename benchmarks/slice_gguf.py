"""The shapes and formats of `halfbyte synth`'s slice of GLM-5.2, for the peer."""

from collections.abc import Iterator
from dataclasses import dataclass

from .gguf import Setting, Tensor, describe, ends, mlp

HIDDEN, HEADS, Q_RANK, KV_RANK, PLAIN, ROPE, VALUE = 6144, 64, 2048, 512, 192, 64, 256
DENSE_WIDTH, EXPERT_WIDTH, INDEX_HEADS, INDEX_WIDTH = 12288, 2048, 32, 128


@dataclass(frozen=True)
class Slice:
    dense_layers: int = 1
    moe_layers: int = 2
    experts: int = 32
    attention: str = "mxfp4"

    def synth_flags(self) -> list[str]:
        return [
            f"--dense-layers={self.dense_layers}",
            f"--moe-layers={self.moe_layers}",
            f"--experts={self.experts}",
            f"--attention-dtype={self.attention}",
        ]

    def peer_flags(self) -> str:
        return "-mla 3 -ctk q8_0"

    def tensors(self) -> Iterator[Tensor]:
        return _tensors(self)

    def settings(self) -> dict[str, Setting]:
        return _settings(self)


def _attention(layer: str, form: str) -> Iterator[Tensor]:
    matrices = {
        "attn_q_a": [HIDDEN, Q_RANK],
        "attn_q_b": [Q_RANK, HEADS * (PLAIN + ROPE)],
        "attn_kv_a_mqa": [HIDDEN, KV_RANK + ROPE],
        "attn_k_b": [PLAIN, KV_RANK, HEADS],
        "attn_v_b": [KV_RANK, VALUE, HEADS],
        "attn_output": [HEADS * VALUE, HIDDEN],
        "indexer.attn_k": [HIDDEN, INDEX_WIDTH],
        "indexer.attn_q_b": [Q_RANK, INDEX_HEADS * INDEX_WIDTH],
    }
    for name, shape in matrices.items():
        yield Tensor(f"{layer}{name}.weight", shape, form, 0.3 if name == "attn_output" else 1)
    yield Tensor(f"{layer}indexer.proj.weight", [HIDDEN, INDEX_HEADS])
    yield Tensor(f"{layer}indexer.k_norm.bias", [INDEX_WIDTH], constant=0)


def _tensors(model: Slice) -> Iterator[Tensor]:
    yield from ends(HIDDEN, "mxfp4")

    norms = {"attn_norm": HIDDEN, "attn_q_a_norm": Q_RANK, "attn_kv_a_norm": KV_RANK}
    norms |= {"ffn_norm": HIDDEN, "indexer.k_norm": INDEX_WIDTH}
    for index in range(model.dense_layers + model.moe_layers):
        layer = f"blk.{index}."
        for name, width in norms.items():
            yield Tensor(f"{layer}{name}.weight", [width], constant=1)
        yield from _attention(layer, model.attention)
        if index < model.dense_layers:
            yield from mlp(layer, "", [HIDDEN, DENSE_WIDTH])
        else:
            yield Tensor(f"{layer}ffn_gate_inp.weight", [HIDDEN, model.experts])
            yield Tensor(f"{layer}exp_probs_b.bias", [model.experts], constant=0)
            yield from mlp(layer, "_exps", [HIDDEN, EXPERT_WIDTH, model.experts])
            yield from mlp(layer, "_shexp", [HIDDEN, EXPERT_WIDTH])


def _settings(model: Slice) -> dict[str, Setting]:
    architecture: dict[str, Setting] = {
        "block_count": model.dense_layers + model.moe_layers,
        "leading_dense_block_count": model.dense_layers,
        "embedding_length": HIDDEN,
        "feed_forward_length": DENSE_WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": 1,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "attention.q_lora_rank": Q_RANK,
        "attention.kv_lora_rank": KV_RANK,
        "attention.key_length": KV_RANK + ROPE,
        "attention.value_length": KV_RANK,
        "attention.key_length_mla": PLAIN + ROPE,
        "attention.value_length_mla": VALUE,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_WIDTH,
        "attention.indexer.top_k": 2048,
        "rope.dimension_count": ROPE,
        "rope.freq_base": 8e6,
        "expert_count": model.experts,
        "expert_used_count": 8,
        "expert_shared_count": 1,
        "expert_group_count": 1,
        "expert_group_used_count": 1,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_gating_func": 2,
        "expert_weights_scale": 2.5,
        "expert_weights_norm": True,
    }
    return describe("glm-dsa", architecture)
