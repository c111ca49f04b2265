"""The MTP heads, which transformers skips: its own layer classes, wired as in SGLang."""

from typing import Any

import torch
from torch import Tensor

from .files import Json, Weights
from .loading import load_decoder


class Head:
    """The head of GLM-5.2 and DeepSeek-V3. Its block is loaded as a model of one layer."""

    prefix = "model.layers.{layers}."
    one_layer: Json = dict(
        first_k_dense_replace=0, indexer_types=["full"], mlp_layer_types=["sparse"]
    )
    absent = "embed_tokens"
    # Whether it is handed the residual streams, and not the state after the final norm.
    takes_streams = False

    def __init__(self, config: Json, weights: Weights, dtype: torch.dtype) -> None:
        self.weights = weights
        self.epsilon = config["rms_norm_eps"]
        config = config | self.one_layer | dict(num_hidden_layers=1)
        self.model = load_decoder(config, self.state(), dtype, self.absent)

    def block(self) -> Weights:
        return {f"layers.0.{name}": weight for name, weight in self.weights.items()}

    def state(self) -> Weights:
        return self.block() | {"norm.weight": self.weights["shared_head.norm.weight"]}

    def norm(self, name: str, x: Tensor, offset: float = 0) -> Tensor:
        weight = offset + self.weights[f"{name}.weight"]
        return torch.rms_norm(x, weight.shape, weight, self.epsilon)

    def join(self, embedded: Tensor, previous: Tensor) -> Tensor:
        """The block's input."""
        parts = [self.norm("enorm", embedded), self.norm("hnorm", previous)]
        return torch.cat(parts, -1) @ self.weights["eh_proj.weight"].T


class _PlainResidual(torch.nn.Module):  # type: ignore[misc]  # torch is untyped to the linter
    """In place of a hyper-connection: one stream, which is read, written and kept whole."""

    def forward(self, stream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        one = torch.ones_like(stream[..., 0])
        return one, one[..., None], stream[..., 0, :]


class _Glm5NextHead(Head):
    prefix = "model.language_model.layers.{layers}."
    one_layer = Head.one_layer | dict(layer_types=["indexed_attention"])
    absent = "embed_tokens|_hc"

    def __init__(self, config: Json, weights: Weights, dtype: torch.dtype) -> None:
        super().__init__(config, weights, dtype)
        layer = self.model.layers[0]
        layer.attn_hc = layer.ffn_hc = _PlainResidual()

    def join(self, embedded: Tensor, previous: Tensor) -> Tensor:
        return super().join(embedded, previous)[..., None, :]


class _QwenHead(Head):
    prefix = "mtp."
    one_layer = dict(layer_types=["full_attention"])

    def state(self) -> Weights:
        return self.weights

    def join(self, embedded: Tensor, previous: Tensor) -> Tensor:
        parts = [
            self.norm("pre_fc_norm_embedding", embedded, offset=1),
            self.norm("pre_fc_norm_hidden", previous, offset=1),
        ]
        return torch.cat(parts, -1) @ self.weights["fc.weight"].T


class _DeepseekV4Head(Head):
    prefix = "mtp.0."
    one_layer = dict(layer_types=["sliding_attention"], mlp_layer_types=["moe"])
    takes_streams = True

    def state(self) -> Weights:
        ends = ("norm.weight", "hc_head_fn", "hc_head_base", "hc_head_scale")
        return self.block() | {name: self.weights[name] for name in ends}

    def join(self, embedded: Tensor, previous: Tensor) -> Tensor:
        token = self.norm("enorm", embedded) @ self.weights["e_proj.weight"].T
        return token[..., None, :] + self.norm("hnorm", previous) @ self.weights["h_proj.weight"].T


_HEADS: dict[str, type[Head]] = dict(
    glm5_next_text=_Glm5NextHead,
    qwen3_5_text=_QwenHead,
    qwen3_5_moe_text=_QwenHead,
    deepseek_v4=_DeepseekV4Head,
)


def load_head(config: Json, weights: Weights, decoder: Any) -> Head | None:
    kind = _HEADS.get(config["model_type"], Head)
    prefix = kind.prefix.format(layers=config["num_hidden_layers"])
    own = {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}
    return kind(config, own, decoder.dtype) if own else None
