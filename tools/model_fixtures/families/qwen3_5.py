"""Qwen3.5 to 3.8: Gated DeltaNet and gated attention."""

import re

import torch

from ..files import Json, Weights
from ..loading import LayerKind
from ..recipe import Recipe, base_config, with_tower
from ..sensitivity import Changes, Rewrite
from ..storage import Format, by_name
from ..weights import Drawer

_LINEAR, _FULL = "linear_attention", "full_attention"
# The norms that multiply by 1 + weight.
_OFFSET_NORMS = r"(?<!linear_attn\.)norm\w*\.weight"


class _Drawer(Drawer):
    def delta_net(self, name: str) -> None:
        config, heads = self.config, self.config.linear_num_value_heads
        values = heads * config.linear_value_head_dim
        channels = 2 * config.linear_num_key_heads * config.linear_key_head_dim + values
        for part, rows in dict(qkv=channels, z=values, a=heads, b=heads).items():
            self.linear(f"{name}.in_proj_{part}", rows, self.hidden)
        self.convolution(f"{name}.conv1d", channels)
        # Some heads forget within a few tokens, and others remember a whole prompt.
        self.weights[f"{name}.A_log"] = torch.linspace(-3.5, 0, heads)[torch.randperm(heads)]
        self.weights[f"{name}.dt_bias"] = 0.5 * torch.randn(heads) - 1
        self.norm(f"{name}.norm", config.linear_value_head_dim)
        self.linear(f"{name}.out_proj", self.hidden, values, 0.6)

    def attention(self, layer: str, kind: LayerKind) -> None:
        if kind.attention == _LINEAR:
            self.delta_net(f"{layer}.linear_attn")
            return
        name = f"{layer}.self_attn"
        self.grouped_query_attention(name)
        queries_and_gates = 2 * self.config.num_attention_heads * self.config.head_dim
        self.linear(f"{name}.q_proj", queries_and_gates, self.hidden, 2.0)
        self.weights[f"{name}.o_proj.weight"] *= 1.5  # the gates halve what it reads

    def experts(self, name: str) -> None:
        count, width = self.config.num_experts, self.config.moe_intermediate_size
        self.linear(f"{name}.gate", count, self.hidden)
        self.mlp(f"{name}.shared_expert", self.config.shared_expert_intermediate_size, 0.8)
        self.linear(f"{name}.shared_expert_gate", 1, self.hidden)
        for expert in range(count):
            self.mlp(f"{name}.experts.{expert}", width, 0.8)
        if name.startswith("mtp."):
            return  # Qwen3.5 leaves these single
        gate, up, down = (
            torch.stack(
                [self.weights.pop(f"{name}.experts.{e}.{part}.weight") for e in range(count)]
            )
            for part in ("gate_proj", "up_proj", "down_proj")
        )
        self.weights[f"{name}.experts.gate_up_proj"] = torch.cat([gate, up], 1)
        self.weights[f"{name}.experts.down_proj"] = down

    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        super().draw(layers, text_ids)
        self.layer("mtp.layers.0", layers[0]._replace(attention=_FULL))
        self.linear("mtp.fc", self.hidden, 2 * self.hidden)
        for norm in ("pre_fc_norm_embedding", "pre_fc_norm_hidden"):
            self.norm(f"mtp.{norm}", self.hidden)
        # Of the final norm's size, which is smaller before tied embeddings.
        final_norm = self.weights["model.norm.weight"]
        self.weights["mtp.norm.weight"] = final_norm[torch.randperm(self.hidden)]
        for name, weight in self.weights.items():
            if re.search(_OFFSET_NORMS, name):
                weight -= 1
        return self.weights


class _TowerDrawer(_Drawer):
    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        super().draw(layers, text_ids)
        self.rename(r"^model\.", "model.language_model.")
        self.linear("model.visual.blocks.0.attn.proj", 32, 32, biased=True)
        return self.weights


def _config(model_type: str, name: str, layers: list[str], **keys: object) -> Json:
    return base_config(
        model_type,
        name,
        num_hidden_layers=len(layers),
        layer_types=layers,
        full_attention_interval=layers.index(_FULL) + 1,
        attention_bias=False,
        attn_output_gate=True,
        linear_conv_kernel_dim=4,
        linear_num_key_heads=2,
        mamba_ssm_dtype="float32",
        mtp_num_hidden_layers=1,
        mtp_use_dedicated_embeddings=False,
        **keys,
    )


def _rope(share: float, **keys: object) -> Json:
    return dict(rope_type="default", rope_theta=10_000, partial_rotary_factor=share, **keys)


_FEATURES: Changes = {
    "the order of the taps": Rewrite("conv1d", lambda taps: taps.flip(-1)),
    "the decay's rate": Rewrite("A_log"),
    "the norms' offset": Rewrite(_OFFSET_NORMS, lambda weight: weight - 1),
    "the plain norm in DeltaNet": Rewrite(r"linear_attn\.norm", lambda weight: weight + 1),
    "partial RoPE": dict(rope_parameters=_rope(1.0), partial_rotary_factor=1.0),
}
_DETAILS: Changes = {
    "the decay's bias": "dt_bias",
    "the decay's input": Rewrite("in_proj_a"),
    "the update's strength": Rewrite("in_proj_b"),
    "the query norm": Rewrite("q_norm"),
    "the key norm": Rewrite("k_norm"),
}

RECIPES = {
    "qwen3-5": Recipe(
        53,
        with_tower(
            "qwen3_5",
            "Qwen3_5",
            _config(
                "qwen3_5_text",
                "Qwen3_5",
                [_LINEAR, _FULL, _LINEAR],
                tie_word_embeddings=True,
                intermediate_size=32,
                mlp_only_layers=[],
                num_attention_heads=2,
                num_key_value_heads=1,
                head_dim=64,
                rope_parameters=_rope(0.5, mrope_interleaved=True, mrope_section=[6, 5, 5]),
                linear_key_head_dim=64,
                linear_num_value_heads=4,
                linear_value_head_dim=32,
            ),
            dict(
                model_type="qwen3_5",
                depth=1,
                num_heads=1,
                out_hidden_size=64,
                num_position_embeddings=4,
            ),
        ),
        drawer=_TowerDrawer,
        storage=lambda: by_name({r"A_log|linear_attn\.norm": Format.F32}),
        features=_FEATURES,
        details=_DETAILS,
    ),
    "qwen3-5-moe-wide": Recipe(
        54,
        _config(
            "qwen3_5_moe_text",
            "Qwen3_5Moe",
            [_LINEAR, _LINEAR, _FULL],
            hidden_size=32,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=128,
            partial_rotary_factor=0.25,
            rope_parameters=_rope(0.25),
            output_gate_type="swish",
            linear_key_head_dim=32,
            linear_num_value_heads=6,
            linear_value_head_dim=32,
            num_experts=4,
            num_experts_per_tok=2,
            moe_intermediate_size=64,
            shared_expert_intermediate_size=64,
        ),
        drawer=_Drawer,
        candidates=64,
        features=_FEATURES | {"the shared expert's gate": Rewrite("shared_expert_gate")},
        details=_DETAILS,
    ),
}
