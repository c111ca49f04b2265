"""Kimi K2.5 to 2.7: DeepSeek-V3's layers beside an image tower."""

from ..files import Json, Weights
from ..loading import LayerKind
from ..recipe import Recipe, latent_config, with_tower
from ..sensitivity import Changes
from ..storage import Format, Quantization, by_name
from ..weights import Drawer


class _Drawer(Drawer):
    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        super().draw(layers, text_ids)
        self.rename("^", "language_model.")
        self.linear("vision_tower.encoder.blocks.0.wo", 32, 32, biased=True)
        self.norm("mm_projector.pre_norm", 32)
        return self.weights


_YARN = dict(
    type="yarn",
    factor=8.0,
    original_max_position_embeddings=128,
    beta_fast=32.0,
    beta_slow=1.0,
    mscale=1.0,
    mscale_all_dim=1.0,
)


def _config(heads: int, **keys: object) -> Json:
    text = latent_config(
        "kimi_k2",
        "DeepseekV3",
        heads,
        num_nextn_predict_layers=0,
        routed_scaling_factor=2.827,
        rms_norm_eps=1e-5,
        max_position_embeddings=1024,
        rope_theta=50_000.0,
        rope_scaling=_YARN,
        **keys,
    )
    tower = dict(num_hidden_layers=1, num_attention_heads=1)
    return with_tower("kimi_k25", "KimiK25", text, tower) | dict(projection_hidden_size=32)


_FEATURES: Changes = {
    "YaRN": dict(rope_scaling=None),
    "YaRN's attention scale": dict(rope_scaling=_YARN | dict(mscale=1e-9, mscale_all_dim=1e-9)),
    "the router's bias": "correction_bias",
}

RECIPES = {
    "kimi-k25": Recipe(
        59,
        _config(heads=2, hidden_size=32, n_routed_experts=6),
        drawer=_Drawer,
        candidates=64,
        features=_FEATURES,
    ),
    "kimi-k25-wide": Recipe(
        60,
        _config(
            heads=4,
            num_hidden_layers=2,
            intermediate_size=128,
            moe_intermediate_size=128,
            n_routed_experts=4,
            num_experts_per_tok=2,
        ),
        drawer=_Drawer,
        storage=lambda: by_name({r"\.mlp\.experts\.": Format.INT4}),
        quantization=Quantization.INT4,
        candidates=64,
        features=_FEATURES,
    ),
}
