"""Hyper-connections."""

import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek_v4
from transformers.models.glm5_next import modeling_glm5_next as glm5_next

from .inputs import (
    Cases,
    Json,
    coarse,
    small_integers,
)


def hyper_connection(kind: Callable[..., Any], streams: int) -> Any:
    """With epsilons so large that they show."""
    config = transformers.DeepseekV4Config(
        hidden_size=32, hc_mult=streams, hc_eps=0.01, hc_sinkhorn_iters=3, rms_norm_eps=0.25
    )
    module = kind(config)
    for parameter in module.parameters():
        parameter.copy_(
            small_integers(*parameter.shape) if parameter.ndim == 2 else coarse(len(parameter)) / 4
        )
    return module


def write_streams() -> Cases:
    """A decoder layer whose attention gives the update, and whose second half changes nothing."""
    rows, count = 2, 3
    streams, update = coarse(1, rows, count, 32), coarse(1, rows, 32)
    weights, matrix = coarse(1, rows, count), coarse(1, rows, count, count)
    layer = mock.Mock()
    layer.attn_hc.return_value = weights, matrix, update
    layer.self_attn.return_value = update, None
    layer.ffn_hc.return_value = 0 * weights, torch.eye(count), update
    layer.mlp.return_value = update
    mixed = inspect.unwrap(deepseek_v4.DeepseekV4DecoderLayer.forward)(layer, streams)

    given = dict(heads=count, streams=streams[0], update=update[0])
    mixing = torch.cat((weights[0], matrix[0].flatten(1)), dim=1)
    repeated = update[0, :, None].expand_as(streams[0])
    yield given | dict(name="mixes", mixing=mixing, expected=dict(streams=mixed[0]))
    yield given | dict(name="fills", expected=dict(streams=repeated))
    yield given | dict(name="adds", adds=True, expected=dict(streams=streams[0] + repeated))


def read_streams() -> Cases:
    def case(name: str, streams: Tensor, module: Any, **expected: Tensor) -> Json:
        projection, offsets, scales = module.parameters()
        return dict(
            name=name,
            heads=streams.shape[2],
            streams=streams[0],
            projection=projection,
            scales=scales[None],
            offsets=offsets[None],
            norm_epsilon=0.25,
            epsilon=0.01,
            rounds=3,
            expected=expected,
        )

    for name, kind, count in (
        ("DeepSeek-V4", deepseek_v4.DeepseekV4HyperConnection, 4),
        ("GLM-5.3-Flash", glm5_next.Glm5NextTextHyperConnection, 2),
    ):
        streams, module = coarse(1, 2, count, 32), hyper_connection(kind, count)
        weights, matrix, output = module(streams)
        mixing = torch.cat((weights[0], matrix[0].flatten(1)), dim=1)
        yield case(name, streams, module, mixing=mixing, output=output[0])

    streams, head = coarse(1, 2, 3, 32), hyper_connection(deepseek_v4.DeepseekV4HyperHead, 3)
    yield case("learned end", streams, head, output=head(streams)[0])
    mean = glm5_next.Glm5NextTextHyperHead()(streams)
    yield dict(name="mean", heads=3, streams=streams[0], expected=dict(output=mean[0]))
