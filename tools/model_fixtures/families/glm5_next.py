"""GLM-5.3-Flash: KDA, latent attention with a pooled indexer, and hyper-connections."""

import math

import torch

from ..files import Json, Weights
from ..loading import LayerKind
from ..recipe import Recipe, latent_config, with_tower
from ..sensitivity import Changes, Override, Rewrite
from ..storage import Format, Quantization, by_name
from ..weights import Drawer

_KDA, _MLA = "linear_attention", "deepseek_sparse_attention"


class _Drawer(Drawer):
    def kda(self, name: str) -> None:
        heads, width = self.config.linear_num_heads, self.config.linear_head_dim
        channels = heads * width
        for part in "qkv":
            self.linear(f"{name}.{part}_proj", channels, self.hidden)
            self.convolution(f"{name}.{part}_conv1d", channels)
        for gate in "fg":
            self.linear(f"{name}.{gate}_a_proj", width, self.hidden)
            self.linear(f"{name}.{gate}_b_proj", channels, width)
        self.linear(f"{name}.b_proj", heads, self.hidden)
        # Some channels forget at once, and others remember a whole prompt.
        self.weights[f"{name}.A_log"] = torch.linspace(-0.4, 0.6, heads)
        self.weights[f"{name}.dt_bias"] = 1.5 * torch.randn(channels) - 4
        self.norm(f"{name}.o_norm", width)
        self.linear(f"{name}.o_proj", self.hidden, channels, 0.6)

    def indexer(self, name: str) -> None:
        super().indexer(name)
        width, pool = self.config.index_head_dim, f"{name}.index_kpool_compress"
        self.weights[f"{pool}_gate"] = torch.randn(width, self.hidden) / math.sqrt(self.hidden)
        self.weights[f"{pool}_ape"] = torch.randn(self.config.index_kpool, width)

    def attention(self, layer: str, kind: LayerKind) -> None:
        if kind.attention == _KDA:
            self.kda(f"{layer}.self_attn")
        else:
            super().attention(layer, kind)

    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        super().draw(layers, text_ids)
        for index in range(len(layers)):
            self.hyper_connections(f"model.layers.{index}")
        self.rename(r"^model\.", "model.language_model.")
        self.linear("model.visual.blocks.0.attn.proj", 32, 32, biased=True)
        return self.weights


def _config(layers: list[str], dense: int, heads: int, kda_heads: int, **keys: object) -> Json:
    text = latent_config(
        "glm5_next_text",
        "Glm5Next",
        heads,
        num_hidden_layers=len(layers),
        layer_types=layers,
        first_k_dense_replace=dense,
        mlp_layer_types=["dense"] * dense + ["sparse"] * (len(layers) - dense),
        linear_attn_config=dict(
            num_heads=kda_heads,
            head_dim=32,
            short_conv_kernel_size=4,
            gate_lower_bound=-5.0,
            kda_layers=[index for index, kind in enumerate(layers) if kind == _KDA],
            full_attn_layers=[index for index, kind in enumerate(layers) if kind == _MLA],
        ),
        mla_use_nope=True,
        head_dim=0,
        qk_rope_head_dim=0,
        qk_head_dim=32,
        index_n_heads=8,
        index_head_dim=32,
        index_topk=16,
        index_kpool=4,
        index_kpool_compress=True,
        index_kpool_always_select_tail=True,
        indexer_rope_interleave=True,
        mhc=True,
        hc_mult=4,
        hc_sinkhorn_iters=20,
        n_routed_experts=4,
        num_experts_per_tok=2,
        moe_router_dtype="float32",
        rms_norm_eps=1e-5,
        swiglu_limit=1.0,
        **keys,
    )
    tower = dict(
        model_type="glm5_next_vision",
        depth=1,
        num_heads=1,
        out_hidden_size=text["hidden_size"],
        projection_intermediate_size=32,
    )
    return with_tower("glm5_next", "Glm5Next", text, tower)


_FLOAT32 = {r"hc_\w+_(base|scale)|A_log|dt_bias": Format.F32}
_FP8 = {
    r"mlp\..*_proj|self_attn\.(q_a|q_b|kv_a)_proj": Format.FP8_BLOCK,
    r"layers\.[23]\.self_attn\.o_proj": Format.FP8_BLOCK,  # not KDA's
}
_FEATURES: Changes = {
    "the order of the taps": Rewrite("conv1d", lambda taps: taps.flip(-1)),
    "the bounded decay": Override("forget_gate$", "safe_gate_lower_bound", None),
    "the decay's bias": "dt_bias",
    "the output gate": Rewrite("g_b_proj"),
    "sparsity": dict(index_topk=4096),
    "the unfinished pool": dict(index_kpool_always_select_tail=False),
    "the streams' mixing": Rewrite(r"hc_\w+_fn"),
    "the streams' biases": Rewrite(r"hc_\w+_base"),
    "the clamps": dict(swiglu_limit=1e9),
    "the routed experts' clamp": Override(r"\.experts$", "swiglu_limit", 1e9),
}
_DETAILS: Changes = {
    "the decay's rate": Rewrite("A_log"),
    "the decay's input": Rewrite("f_b_proj"),
    "the update's strength": Rewrite(r"\.b_proj"),
    "the pools' gate": Rewrite("compress_gate"),
    "the pools' position bias": Rewrite("compress_ape"),
    "the Sinkhorn rounds": dict(hc_sinkhorn_iters=2),
    "the shared expert's clamp": Override("shared_experts$", "swiglu_limit", 1e9),
}

RECIPES = {
    "glm5-next": Recipe(
        51,
        _config(
            [_KDA, _MLA, _MLA, _KDA],
            dense=2,
            heads=2,
            kda_heads=2,
            intermediate_size=64,
            indexer_types=["full", "full", "shared", "full"],
            index_share_for_mtp_iteration=False,
            hc_eps=0.1,  # so large that using it in the wrong place shows
        ),
        drawer=_Drawer,
        storage=lambda: by_name(_FLOAT32),
        candidates=64,
        features=_FEATURES,
        details=_DETAILS
        | {
            "hc_eps": dict(hc_eps=1e-6),
            "the stream norm's own epsilon": Override(r"_hc\.input_norm", "variance_epsilon", 0.1),
        },
    ),
    "glm5-next-wide": Recipe(
        52,
        _config(
            [_KDA, _KDA, _MLA],
            dense=2,
            heads=4,
            kda_heads=4,
            intermediate_size=128,
            moe_intermediate_size=128,
            indexer_types=["full"] * 3,
            index_share_for_mtp_iteration=True,
            hc_eps=1e-6,
        ),
        drawer=_Drawer,
        storage=lambda: by_name(_FLOAT32 | _FP8),
        quantization=Quantization.FP8,
        candidates=64,
        details=_FEATURES | _DETAILS,
    ),
}
