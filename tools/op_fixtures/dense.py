"""Sums, norms, gates and products."""

import torch
from torch.nn import functional
from transformers.models.glm5_next import modeling_glm5_next as glm5_next
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5

from .inputs import Cases, coarse, small_integers


def sum_parts() -> Cases:
    parts = [coarse(2, 64) for _ in range(4)]
    parts[0] *= 2.0**22
    parts[2] = -parts[0]
    for name, some in (("the order matters", parts), ("a lone part", [coarse(2, 43)])):
        yield dict(name=name, parts=some, expected=dict(output=sum(some)))


def rms_norm() -> Cases:
    for heads, addend_count in ((1, 0), (1, 3), (2, 0)):
        values, weight = coarse(2, heads, 32), coarse(32)
        addends = [coarse(2, heads, 32) for _ in range(addend_count)]
        total = values + sum(addends)
        yield dict(
            name=f"{heads} heads, {addend_count} addends",
            heads=heads,
            input=values,
            addends=addends,
            weight=weight[None],
            epsilon=0.25,
            expected=dict(input=total, output=functional.rms_norm(total, (32,), weight, 0.25)),
        )


def layer_norm() -> Cases:
    values, weight, bias = coarse(3, 40), coarse(40), coarse(40)
    values[1] += 3
    values[2] = 1
    yield dict(
        name="an offset row and a constant one",
        values=values,
        weight=weight[None],
        bias=bias[None],
        epsilon=0.01,
        expected=dict(values=functional.layer_norm(values, (40,), weight, bias, 0.01)),
    )


def linear() -> Cases:
    values, matrix, bias = coarse(3, 32), small_integers(5, 32), coarse(5)
    yield dict(
        name="with a bias",
        input=values,
        matrix=matrix,
        bias=bias[None],
        expected=dict(output=functional.linear(values, matrix, bias)),
    )


def head_linear() -> Cases:
    values, matrices = coarse(2, 3, 32), small_integers(3, 8, 32)
    yield dict(
        name="three heads",
        input=values,
        matrices=list(matrices),
        expected=dict(output=torch.einsum("rhi,hoi->rho", values, matrices)),
    )


def gate() -> Cases:
    inputs, gates, weight = coarse(2, 2, 32), 4 * coarse(2, 2, 32), coarse(1, 32)
    given = dict(input=inputs, gates=gates, heads=2, epsilon=0.25)
    yield given | dict(name="plain", silu=False, expected=dict(output=inputs * gates.sigmoid()))

    for norm in glm5_next.Glm5NextTextRMSNormGated(32, 0.25), qwen3_5.Qwen3_5RMSNormGated(32, 0.25):
        norm.weight.copy_(weight[0])
        yield given | dict(
            name=f"{norm.activation} after a norm",
            silu=norm.activation == "silu",
            weight=weight,
            expected=dict(output=norm(inputs, gates)),
        )
