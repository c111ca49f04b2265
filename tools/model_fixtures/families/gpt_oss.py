"""gpt-oss: windows, sinks, and experts with biases."""

import math

import torch

from ..files import Json
from ..loading import LayerKind
from ..recipe import Recipe, base_config
from ..sensitivity import Changes, Override, Rewrite
from ..storage import Format, Quantization, by_name
from ..weights import Drawer


class _Drawer(Drawer):
    def attention(self, layer: str, kind: LayerKind) -> None:
        super().attention(layer, kind)
        heads = self.config.num_attention_heads
        sinks = torch.linspace(1, 4, heads)[torch.randperm(heads)]
        self.weights[f"{layer}.self_attn.sinks"] = sinks

    def experts(self, name: str) -> None:
        count, width = self.config.num_local_experts, self.config.intermediate_size
        self.linear(f"{name}.router", count, self.hidden, biased=True)
        stacks = dict(
            gate_up_proj=(self.hidden, 2 * width, 1.0), down_proj=(width, self.hidden, 0.7)
        )
        for part, (inputs, outputs, gain) in stacks.items():
            stack = f"{name}.experts.{part}"
            self.weights[stack] = torch.randn(count, inputs, outputs) * gain / math.sqrt(inputs)
            self.weights[f"{stack}_bias"] = 0.4 * gain * torch.randn(count, outputs)


_YARN = dict(
    rope_type="yarn",
    factor=32.0,
    original_max_position_embeddings=256,
    beta_fast=32.0,
    beta_slow=1.0,
    truncate=False,
)


def _config(layers: int, chosen: int, **keys: object) -> Json:
    return base_config(
        "gpt_oss",
        "GptOss",
        num_hidden_layers=layers,
        layer_types=(["sliding_attention", "full_attention"] * layers)[:layers],
        attention_bias=True,
        num_local_experts=4,
        num_experts_per_tok=chosen,
        experts_per_token=chosen,
        swiglu_limit=1.25,
        rms_norm_eps=1e-5,
        max_position_embeddings=8192,
        initial_context_length=256,
        rope_theta=150_000,
        rope_scaling=_YARN,
        **keys,
    )


_FEATURES: Changes = {
    "the window": dict(sliding_window=4096),
    "the sinks": Rewrite("sinks", lambda sinks: sinks - 100),
    "YaRN's magnitude": dict(rope_scaling=_YARN | dict(attention_factor=1.0)),
    "YaRN's untruncated range": dict(rope_scaling=_YARN | dict(truncate=True)),
    "the router's bias": r"router\.bias",
    "the gate and up biases": "gate_up_proj_bias",
    "the down bias": "down_proj_bias",
    "the clamps": dict(swiglu_limit=1e9),
}
_DETAILS: Changes = {"the sigmoid's slope": Override(r"\.experts$", "alpha", 1.0)}

RECIPES = {
    "gpt-oss": Recipe(
        57,
        _config(
            layers=3,
            chosen=3,
            intermediate_size=32,
            num_attention_heads=2,
            num_key_value_heads=1,
            head_dim=64,
            sliding_window=12,
        ),
        drawer=_Drawer,
        candidates=64,
        features=_FEATURES,
        details=_DETAILS | {"the window's last token": dict(sliding_window=11)},
    ),
    "gpt-oss-wide": Recipe(
        58,
        _config(
            layers=2,
            chosen=2,
            hidden_size=96,
            intermediate_size=128,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=32,
            sliding_window=32,
        ),
        drawer=_Drawer,
        storage=lambda: by_name({r"experts\.\w+_proj$": Format.MXFP4_STACK}),
        quantization=Quantization.MXFP4,
        candidates=64,
        details=_FEATURES | _DETAILS,
    ),
}
