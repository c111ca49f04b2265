"""RoPE, the KV cache, the indexer and attention."""

import math
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.models.cohere import modeling_cohere as cohere
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek_v4
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.llama import modeling_llama as llama

from .inputs import (
    BATCH,
    IS_SEEN,
    POSITIONS,
    ROW_SLOTS,
    ROWS,
    SEQUENCES,
    SLOTS,
    Cases,
    as_cached,
    choose_keys,
    coarse,
    small_integers,
)


def rope_angles() -> Cases:
    rope = dict(rope_type="yarn", rope_theta=1e4, factor=8.0, original_max_position_embeddings=256)
    rotary = llama.LlamaRotaryEmbedding(transformers.LlamaConfig(head_dim=16, rope_parameters=rope))
    positions = torch.tensor([0, 1, 77, 4096, 202_751, 1_048_575])
    cosines, sines = rotary(torch.zeros(1), positions[None])
    yield dict(
        name="YaRN, up to a million positions",
        positions=positions,
        frequencies=rotary.inv_freq[None],
        magnitude=rotary.attention_scaling,
        expected=dict(output=torch.cat([cosines[0, :, :8], sines[0, :, :8]], -1)),
    )


def rotate() -> Cases:
    values, cosines, sines = coarse(3, 6, 8), coarse(3, 4), coarse(3, 4)
    pairings: dict[str, tuple[Any, Tensor]] = dict(
        halves=(llama, torch.arange(4).repeat(2)),
        adjacent=(cohere, torch.arange(4).repeat_interleave(2)),
    )
    for name, (family, pair) in pairings.items():
        output, _ = family.apply_rotary_pos_emb(values, values, cosines[:, pair], sines[:, pair])
        yield dict(
            name=name,
            heads=6,
            input=values,
            angles=torch.cat([cosines, sines], -1),
            expected=dict(output=output),
        )

    cosine, sine = (part[None].repeat_interleave(2, -1) for part in (cosines, sines))
    yield dict(
        name="adjacent, backwards",
        heads=6,
        backwards=True,
        input=values,
        angles=torch.cat([cosines, sines], -1),
        expected=dict(output=deepseek_v4.apply_rotary_pos_emb(values[None], cosine, -sine, 2)[0]),
    )


def store() -> Cases:
    read_only = torch.tensor([0, 0, 1, 0, 0, 1])
    for cache_format, heads, width in (("f32", 1, 32), ("bf16", 2, 32), ("fp8_e4m3", 2, 160)):
        values = coarse(ROWS, heads, width)
        values[0, 0, :4] = torch.tensor([257, 259, -257, 257.5])  # around BF16's ties
        values[1, 0, :8] = torch.tensor(
            [448, 17, 19, -17, 17.5, 2**-10, 3 * 2**-10, 2**-9]
        )  # FP8's
        values[3, 0] = 0
        values[4, 0, 128:] *= 1024
        vectors = as_cached(values, cache_format).flatten(1)
        written = {
            str(int(slot)): bytes(vector.tolist()).hex()
            for slot, vector in zip(ROW_SLOTS[read_only == 0], vectors[read_only == 0], strict=True)
        }
        yield BATCH | dict(
            name=cache_format,
            heads=heads,
            slots=SLOTS.numel(),
            read_only=read_only,
            values=values,
            expected=dict(cache=written),
        )


def select_keys() -> Cases:
    queries, head_weights = small_integers(ROWS, 3, 32), coarse(ROWS, 3)
    keys = small_integers(SLOTS.numel(), 32)
    for name, cache in (("distinct keys", keys), ("tied keys", keys[:2].repeat(12, 1))):
        dots = torch.einsum("rhw,rkw->rhk", queries, cache[SLOTS[SEQUENCES]])
        selected, _ = choose_keys(torch.einsum("rh,rhk->rk", head_weights, dots.relu()), 4)
        yield BATCH | dict(
            name=name,
            heads=3,
            queries=queries,
            head_weights=head_weights,
            keys=cache,
            expected=dict(selected=selected),
        )


def attend() -> Cases:
    def attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        keys, values = (cache[SLOTS[SEQUENCES]].transpose(1, 2) for cache in (keys, values))
        return functional.scaled_dot_product_attention(
            queries[:, :, None], keys, values, mask[:, None, None], scale=0.125, enable_gqa=True
        )

    queries = small_integers(ROWS, 4, 32)
    keys, values = small_integers(2, SLOTS.numel(), 2, 32)
    yield BATCH | dict(
        name="grouped queries",
        heads=4,
        cached_heads=2,
        queries=queries,
        keys=keys,
        values=values,
        scale=0.125,
        expected=dict(output=attention(queries, keys, values, IS_SEEN)),
    )

    queries = small_integers(ROWS, 2, 64)
    latents, rope_keys = small_integers(2, SLOTS.numel(), 1, 32)
    selected, mask = choose_keys(torch.rand(IS_SEEN.shape), 4)
    yield BATCH | dict(
        name="selected latents",
        heads=2,
        cached_heads=1,
        queries=queries,
        rope_keys=rope_keys,
        values=latents,
        selected=selected,
        scale=0.125,
        expected=dict(
            output=attention(queries, torch.cat([latents, rope_keys], -1), latents, mask)
        ),
    )

    def with_sinks(keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        layer = mock.Mock(num_key_value_groups=2, sinks=sinks[0], training=False)
        keys, values = (cache[SLOTS[SEQUENCES]].transpose(1, 2) for cache in (keys, values))
        bias = torch.where(mask, 0, -math.inf)[:, None, None]
        return gpt_oss.eager_attention_forward(
            layer, queries[:, :, None], keys, values, bias, scaling=0.125
        )[0]

    queries, sinks = small_integers(ROWS, 2, 32), coarse(1, 2)
    shared = BATCH | dict(heads=2, cached_heads=1, queries=queries, sinks=sinks, scale=0.125)
    in_window = IS_SEEN & (torch.arange(SLOTS.shape[1]) > POSITIONS[:, None] - 3)
    yield shared | dict(
        name="a window and sinks",
        window=3,
        keys=rope_keys,
        values=latents,
        expected=dict(output=with_sinks(rope_keys, latents, in_window)),
    )

    listed = torch.rand(IS_SEEN.shape).argsort()[:, :5]
    counts = torch.tensor([5, 0, 3, 1, 4, 5])
    is_listed = torch.zeros_like(IS_SEEN).scatter(1, listed, torch.arange(5) < counts[:, None])
    yield shared | dict(
        name="counted lists of keys that are their own values",
        values=latents,
        selected=listed,
        counts=counts,
        expected=dict(output=with_sinks(latents, latents, is_listed)),
    )
