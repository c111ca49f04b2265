"""Random weights under the names that hub checkpoints use.

The results depend on the order of the draws, so a change of order changes every fixture.
"""

import math
import re
from typing import Any

import torch

from .files import Weights
from .loading import LayerKind


class Drawer:
    """Draws float32 weights. A family overrides the parts in which it differs."""

    def __init__(self, config: Any) -> None:
        self.config = config
        self.hidden: int = config.hidden_size
        self.weights: Weights = {}

    def linear(
        self, name: str, rows: int, columns: int, gain: float = 1.0, biased: bool = False
    ) -> None:
        self.weights[f"{name}.weight"] = torch.randn(rows, columns) * gain / math.sqrt(columns)
        if biased:
            self.bias(name, rows, 0.5 * gain)

    def bias(self, name: str, size: int, deviation: float) -> None:
        self.weights[f"{name}.bias"] = deviation * torch.randn(size)

    def norm(self, name: str, size: int) -> None:
        self.weights[f"{name}.weight"] = 0.5 + torch.rand(size)

    def mlp(self, name: str, width: int, gain: float = 0.5) -> None:
        self.linear(f"{name}.gate_proj", width, self.hidden)
        self.linear(f"{name}.up_proj", width, self.hidden)
        self.linear(f"{name}.down_proj", self.hidden, width, gain)

    def ends(self, text_ids: int) -> None:
        vocab, tied = self.config.vocab_size, self.config.tie_word_embeddings
        # Granite's embeddings and logits are of the usual size once they have been scaled.
        embedding_gain = 1 / getattr(self.config, "embedding_multiplier", 1)
        logit_gain = getattr(self.config, "logits_scaling", 1)
        self.linear(
            "model.embed_tokens", vocab, self.hidden, embedding_gain * math.sqrt(self.hidden)
        )
        if not tied:
            self.linear("lm_head", vocab, self.hidden, 2.0 * logit_gain)
        # Keeps stop and unused ids out of greedy output.
        self.weights["model.embed_tokens.weight" if tied else "lm_head.weight"][text_ids:] *= 0.125
        self.norm("model.norm", self.hidden)
        if tied:
            # Logits of the usual size, in which a token does not simply predict itself.
            signs = torch.randn(self.hidden).sign()
            self.weights["model.norm.weight"] *= signs * 2 / math.sqrt(self.hidden)
            self.weights["model.norm.weight"] *= logit_gain / embedding_gain

    def latent_attention(self, name: str) -> None:
        config, heads, biased = (
            self.config,
            self.config.num_attention_heads,
            self.config.attention_bias,
        )
        query_rows = heads * config.qk_head_dim
        if config.q_lora_rank is None:
            self.linear(f"{name}.q_proj", query_rows, self.hidden)
        else:
            self.linear(f"{name}.q_a_proj", config.q_lora_rank, self.hidden, biased=biased)
            self.norm(f"{name}.q_a_layernorm", config.q_lora_rank)
            self.linear(f"{name}.q_b_proj", query_rows, config.q_lora_rank)
        latent_rows = config.kv_lora_rank + config.qk_rope_head_dim
        self.linear(f"{name}.kv_a_proj_with_mqa", latent_rows, self.hidden, biased=biased)
        self.norm(f"{name}.kv_a_layernorm", config.kv_lora_rank)
        kv_rows = heads * (config.qk_nope_head_dim + config.v_head_dim)
        self.linear(f"{name}.kv_b_proj", kv_rows, config.kv_lora_rank)
        self.linear(f"{name}.o_proj", self.hidden, heads * config.v_head_dim, 0.8, biased)

    def indexer(self, name: str) -> None:
        heads, width = self.config.index_n_heads, self.config.index_head_dim
        self.linear(f"{name}.wq_b", heads * width, self.config.q_lora_rank)
        self.linear(f"{name}.wk", width, self.hidden)
        self.linear(f"{name}.weights_proj", heads, self.hidden)
        self.norm(f"{name}.k_norm", width)
        self.bias(f"{name}.k_norm", width, 0.3)

    def grouped_query_attention(self, name: str) -> None:
        config = self.config
        width = getattr(config, "head_dim", self.hidden // config.num_attention_heads)
        output_bias = getattr(config, "attention_bias", False)
        input_bias = output_bias or config.model_type == "qwen2"
        query_rows, kv_rows = config.num_attention_heads * width, config.num_key_value_heads * width
        has_norms = config.model_type.startswith("qwen3")
        gain = 2.0 if has_norms else 1.0  # far from 1, so that skipping a norm shows
        self.linear(f"{name}.q_proj", query_rows, self.hidden, gain, input_bias)
        self.linear(f"{name}.k_proj", kv_rows, self.hidden, gain, input_bias)
        self.linear(f"{name}.v_proj", kv_rows, self.hidden, 1.0, input_bias)
        self.linear(f"{name}.o_proj", self.hidden, query_rows, 1.0, output_bias)
        if has_norms:
            self.norm(f"{name}.q_norm", width)
            self.norm(f"{name}.k_norm", width)

    def experts(self, name: str) -> None:
        count, width = self.config.num_local_experts, self.config.moe_intermediate_size
        self.linear(f"{name}.gate", count, self.hidden)
        if self.config.model_type == "qwen3_moe":
            for expert in range(count):
                self.mlp(f"{name}.experts.{expert}", width, 1.5)  # their weights sum to less than 1
            return
        # A narrow band on a large offset, as in the real model.
        bias = 34 + torch.linspace(-0.16, 0.16, count)
        self.weights[f"{name}.gate.e_score_correction_bias"] = bias[torch.randperm(count)]
        for expert in range(count):
            self.mlp(f"{name}.experts.{expert}", width)
        self.mlp(f"{name}.shared_experts", width * self.config.n_shared_experts)

    def stacked_experts(self, name: str) -> None:
        count, width = self.config.num_local_experts, self.config.intermediate_size
        self.linear(f"{name}.router.layer", count, self.hidden)
        stacks = dict(input_linear=(2 * width, self.hidden), output_linear=(self.hidden, width))
        for stack, (rows, columns) in stacks.items():
            values = torch.randn(count, rows, columns) / math.sqrt(columns)
            self.weights[f"{name}.{stack}.weight"] = values

    def hyper_connection(self, name: str, mixes: int, scales: int) -> None:
        width = self.config.hc_mult * self.hidden
        self.weights[f"{name}_fn"] = torch.randn(mixes, width) / math.sqrt(width)
        self.weights[f"{name}_base"] = torch.randn(mixes)
        self.weights[f"{name}_scale"] = 0.5 + torch.rand(scales)

    def hyper_connections(self, layer: str) -> None:
        streams = self.config.hc_mult
        for sublayer in ("attn", "ffn"):
            self.hyper_connection(f"{layer}.hc_{sublayer}", (2 + streams) * streams, scales=3)

    def convolution(self, name: str, channels: int) -> None:
        taps = self.config.linear_conv_kernel_dim
        self.weights[f"{name}.weight"] = torch.randn(channels, 1, taps) / math.sqrt(taps)

    def attention(self, layer: str, kind: LayerKind) -> None:
        if hasattr(self.config, "kv_lora_rank"):
            self.latent_attention(f"{layer}.self_attn")
        else:
            self.grouped_query_attention(f"{layer}.self_attn")
        if kind.has_indexer:
            self.indexer(f"{layer}.self_attn.indexer")

    def layer(self, name: str, kind: LayerKind) -> None:
        self.norm(f"{name}.input_layernorm", self.hidden)
        self.norm(f"{name}.post_attention_layernorm", self.hidden)
        self.attention(name, kind)
        if self.config.model_type == "granitemoe":
            self.stacked_experts(f"{name}.block_sparse_moe")
        elif kind.has_experts:
            self.experts(f"{name}.mlp")
        else:
            self.mlp(f"{name}.mlp", self.config.intermediate_size)

    def mtp_layer(self, name: str) -> None:
        self.layer(name, LayerKind(hasattr(self.config, "index_topk"), has_experts=True))
        self.linear(f"{name}.eh_proj", self.hidden, 2 * self.hidden)
        for norm in ("enorm", "hnorm", "shared_head.norm"):
            self.norm(f"{name}.{norm}", self.hidden)

    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        self.ends(text_ids)
        for index, kind in enumerate(layers):
            self.layer(f"model.layers.{index}", kind)
        if getattr(self.config, "num_nextn_predict_layers", 0):
            self.mtp_layer(f"model.layers.{len(layers)}")
        return self.weights

    def rename(self, pattern: str, replacement: str) -> None:
        self.weights = {re.sub(pattern, replacement, name): w for name, w in self.weights.items()}
