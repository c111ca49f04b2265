"""Records what PyTorch and transformers compute for each op, in tests/fixtures/ops.json.

A case holds an op's arguments, named as in src/device/ops.h, and under "expected" its results.
tests/device/pytorch_test.cpp runs them.

tools/venv.sh tests/conformance/requirements.txt python tools/make_op_fixtures.py
"""

import inspect
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.models.cohere import modeling_cohere as cohere
from transformers.models.deepseek_v3 import modeling_deepseek_v3 as deepseek
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek_v4
from transformers.models.glm5_next import modeling_glm5_next as glm5_next
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.llama import modeling_llama as llama
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5
from transformers.models.qwen3_5_moe import modeling_qwen3_5_moe as qwen3_5_moe
from transformers.models.qwen3_moe import modeling_qwen3_moe as qwen

Json = dict[str, Any]
Cases = Iterator[Json]

OUTPUT = Path(__file__).parent.parent / "tests/fixtures/ops.json"

# Two sequences of 12 positions, whose pages are scattered over one pool.
PAGE_SIZE = 3
PAGES = torch.tensor([[5, 0, 7, 2], [3, 6, 1, 4]])
SLOTS = torch.arange(PAGES.numel() * PAGE_SIZE).view(-1, PAGE_SIZE)[PAGES].flatten(1)
SEQUENCES = torch.tensor([0, 0, 1, 0, 1, 1])
POSITIONS = torch.tensor([0, 2, 3, 11, 7, 8])
ROWS = len(POSITIONS)
ROW_SLOTS = SLOTS[SEQUENCES, POSITIONS]
IS_SEEN = torch.arange(SLOTS.shape[1]) <= POSITIONS[:, None]
BATCH: Json = dict(
    positions=POSITIONS,
    first_pages=SEQUENCES * PAGES.shape[1],
    page_tables=PAGES.flatten(),
    page_size=PAGE_SIZE,
)

VOCABULARY = 100
NO_TARGET = NO_REQUEST_SLOT = -1


def coarse(*shape: int) -> Tensor:
    """Sixteenths from -2 to 2, which print briefly and which BF16 holds exactly."""
    return torch.randint(-32, 33, shape) / 16


def small_integers(*shape: int) -> Tensor:
    return torch.randint(-2, 3, shape).float()


def stable_topk(scores: Tensor, k: int, dim: int = -1, **_: Any) -> Any:
    """torch.topk leaves ties open, and the ops give them to the lower index."""
    values, indices = scores.sort(dim=dim, descending=True, stable=True)
    return torch.return_types.topk((values.narrow(dim, 0, k), indices.narrow(dim, 0, k)))


def stage_tokens() -> Cases:
    tokens = torch.tensor([40, -1, 0, -3, 41, -2])
    last_sampled = torch.tensor([7, 8, 9])
    history = torch.arange(100, 100 + SLOTS.numel())
    staged = torch.where(tokens < 0, last_sampled[(-1 - tokens).clamp(min=0)], tokens)
    yield BATCH | dict(
        name="known and pending tokens",
        tokens=tokens,
        last_sampled=last_sampled,
        history=history,
        expected=dict(tokens=staged, history=history.index_put((ROW_SLOTS,), staged)),
    )


def recall_tokens() -> Cases:
    history = torch.randperm(SLOTS.numel())
    yield BATCH | dict(
        name="scattered pages", history=history, expected=dict(tokens=history[ROW_SLOTS])
    )


def embed() -> Cases:
    table = coarse(5, 32)
    tokens = torch.tensor([3, 7, 2, 8, 0, 5])
    whole_table = functional.pad(table, (0, 0, 3, 2))
    yield dict(
        name="one rank's share of the vocabulary",
        table=table,
        tokens=tokens,
        first_token=3,
        scale=1.5,
        expected=dict(output=functional.embedding(tokens, whole_table) * 1.5),
    )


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


def as_cached(vectors: Tensor, cache_format: str) -> Tensor:
    """The bytes of each vector. In FP8, a scale for each 128 values follows the codes."""
    if cache_format != "fp8_e4m3":
        dtype = torch.float32 if cache_format == "f32" else torch.bfloat16
        return vectors.to(dtype).view(torch.uint8)
    groups = vectors.split(128, -1)
    tiny = torch.finfo(torch.float32).tiny
    scales = [(group.abs().amax(-1, keepdim=True) / 448).clamp(min=tiny) for group in groups]
    codes = [(g / scale).to(torch.float8_e4m3fn) for g, scale in zip(groups, scales, strict=True)]
    return torch.cat([part.view(torch.uint8) for part in codes + scales], -1)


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


def delta_rule() -> Cases:
    """Each key head has 32 columns, as has each of two value heads."""
    for name, key_heads, floor in ("Gated DeltaNet", 1, None), ("KDA", 2, -5.0):
        decay_width = 1 if floor is None else 32
        inputs, taps = coarse(ROWS, 64 * key_heads + 64), coarse(4, 64 * key_heads + 64)
        decays, bias = 2 * coarse(ROWS, 2 * decay_width), coarse(1, 2 * decay_width) - 2
        strengths, log_rates = coarse(ROWS, 2), coarse(1, 2) / 2

        # Without a floor, GLM's gate has the formula that Qwen's layer has inline.
        config = mock.Mock(
            hidden_size=1, linear_head_dim=decay_width, linear_num_heads=2, linear_lower_bound=floor
        )
        forget = glm5_next.Glm5NextTextForgetGate(config)
        forget.f_a_proj = forget.f_b_proj = torch.nn.Identity()
        forget.dt_bias.copy_(bias[0])
        forget.A_log.copy_(log_rates[0])
        log_decays = forget(decays[None])

        mixed = qwen3_5.causal_conv1d_fn(inputs.T[None], taps.T, activation="silu")
        parts = mixed.mT.unflatten(-1, (-1, 32)).split([key_heads, key_heads, 2], dim=2)
        rule = glm5_next.recurrent_kimi_delta_attention
        if floor is None:
            rule, log_decays = qwen3_5.torch_recurrent_gated_delta_rule, log_decays[..., 0]
        output, _ = rule(
            *parts,
            g=log_decays,
            beta=strengths.sigmoid()[None],
            initial_state=None,
            output_final_state=False,
            use_qk_l2norm_in_kernel=True,
        )
        yield dict(
            name=name,
            key_heads=key_heads,
            heads=2,
            inputs=inputs,
            taps=taps,
            strengths=strengths,
            decays=decays,
            decay_bias=bias,
            log_rates=log_rates,
            floor=floor or 0,
            expected=dict(output=output[0]),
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


def choose_keys(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best keys that each row sees, as a list that zeros fill up and as a mask."""
    _, best = stable_topk(scores.masked_fill(~IS_SEEN, -math.inf), count)
    best = best.sort().values
    mask = torch.zeros_like(IS_SEEN).scatter(1, best, True) & IS_SEEN
    return best * IS_SEEN.gather(1, best), mask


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


def routed(name: str, router: Any, logits: Tensor, **arguments: Any) -> Json:
    experts = logits.shape[1]
    router.weight.copy_(torch.eye(experts))
    with mock.patch.object(torch, "topk", stable_topk):
        tokens = [arguments["tokens"]] if "table" in arguments else []
        _, weights, chosen = router(logits, *tokens)
    chosen, order = chosen.sort()
    load = torch.arange(experts)[None]
    return arguments | dict(
        name=name,
        logits=logits,
        normalize=getattr(router, "norm_topk_prob", True),
        load=load,
        expected=dict(
            experts=chosen,
            weights=weights.gather(1, order),
            load=load + chosen.flatten().bincount(minlength=experts),
        ),
    )


def route() -> Cases:
    logits = coarse(12, 16) * 2
    logits[0] = 1
    logits[1] = logits[1].sign()
    logits[2] = -200
    for name, groups, top_groups, normalize, bias in (
        ("one group", 1, 1, True, coarse(16) / 4),
        ("two groups of four", 4, 2, True, coarse(16) / 4),
        ("tied groups", 4, 2, False, torch.zeros(16)),
        ("every biased score below zero", 4, 2, True, coarse(16) / 4 - 4),
    ):
        config = transformers.DeepseekV3Config(
            hidden_size=16,
            n_routed_experts=16,
            num_experts_per_tok=3,
            n_group=groups,
            topk_group=top_groups,
            norm_topk_prob=normalize,
            routed_scaling_factor=2.5,
        )
        router = deepseek.DeepseekV3TopkRouter(config)
        router.e_score_correction_bias.copy_(bias)
        yield routed(
            name,
            router,
            logits,
            scoring="sigmoid",
            bias=bias[None],
            groups=groups,
            top_groups=top_groups,
            scale=2.5,
        )

    for normalize in (True, False):
        config = transformers.Qwen3MoeConfig(
            hidden_size=16, num_experts=16, num_experts_per_tok=3, norm_topk_prob=normalize
        )
        name = "normalized softmax" if normalize else "softmax"
        yield routed(name, qwen.Qwen3MoeTopKRouter(config), logits)

    config = transformers.GptOssConfig(hidden_size=16, num_local_experts=16, num_experts_per_tok=3)
    yield routed("a softmax of the best", gpt_oss.GptOssTopKRouter(config), logits[:5])

    config = transformers.DeepseekV4Config(
        hidden_size=16, vocab_size=5, n_routed_experts=16, num_experts_per_tok=3
    )
    roots: Json = dict(scoring="root_of_softplus", scale=config.routed_scaling_factor)
    logits = coarse(4, 16) * torch.tensor([[1], [2], [8], [16]])
    router = deepseek_v4.DeepseekV4TopKRouter(config)
    bias = router.e_score_correction_bias.copy_(coarse(16) / 2)
    yield routed("roots of softplus", router, logits, bias=bias[None], **roots)

    router = deepseek_v4.DeepseekV4HashRouter(config)
    table = router.tid2eid.copy_(torch.rand(5, 16).topk(3).indices.sort().values)
    yield routed("a table", router, logits, table=table, tokens=torch.tensor([4, 0, 2, 4]), **roots)


def with_small_weights(module: Any) -> Any:
    for parameter in module.parameters():
        parameter.copy_(small_integers(*parameter.shape))
    return module


def biased_experts() -> Json:
    config = transformers.GptOssConfig(hidden_size=32, intermediate_size=32, num_local_experts=2)
    experts = with_small_weights(gpt_oss.GptOssExperts(config))
    values, weights, chosen = coarse(3, 32), coarse(3, 1), torch.tensor([[1], [0], [1]])
    return dict(
        name="biases, clamps, a steeper sigmoid and an offset",
        input=values,
        gates=list(experts.gate_up_proj.mT[:, ::2]),
        ups=list(experts.gate_up_proj.mT[:, 1::2]),
        downs=list(experts.down_proj.mT),
        gate_biases=experts.gate_up_proj_bias[:, ::2],
        up_biases=experts.gate_up_proj_bias[:, 1::2],
        down_biases=experts.down_proj_bias,
        swiglu=[experts.limit, experts.alpha, 1],
        chosen=chosen,
        weights=weights,
        expected=dict(output=experts(values, chosen, weights)),
    )


def gated_shared_expert() -> Json:
    config = transformers.Qwen3_5MoeTextConfig(
        hidden_size=32,
        moe_intermediate_size=32,
        shared_expert_intermediate_size=32,
        num_experts=1,
        num_experts_per_tok=1,
    )
    layer = with_small_weights(qwen3_5_moe.Qwen3_5MoeSparseMoeBlock(config))
    values, shared = coarse(3, 32) / 4, layer.shared_expert
    gate, up = layer.experts.gate_up_proj[0].chunk(2)
    _, weights, chosen = layer.gate(values)
    return dict(
        name="a shared expert with a gate",
        input=values,
        gates=[gate, shared.gate_proj.weight],
        ups=[up, shared.up_proj.weight],
        downs=[layer.experts.down_proj[0], shared.down_proj.weight],
        has_shared=True,
        shared_gate=layer.shared_expert_gate(values),
        chosen=chosen,
        weights=weights,
        expected=dict(output=layer(values[None])[0]),
    )


def feed_forward() -> Cases:
    gates, ups, downs = small_integers(3, 3, 32, 32)
    values, weights = coarse(4, 32) / 4, coarse(4, 2)
    chosen = torch.tensor([[0, 1], [1, 2], [2, 3], [0, 3]])

    hidden = functional.silu(values @ gates.mT) * (values @ ups.mT)
    first, second, shared = hidden @ downs.mT
    shares = torch.zeros(4, 4).scatter(1, chosen, weights)
    yield dict(
        name="experts 2 and 3 of four, and a shared one",
        input=values,
        gates=list(gates),
        ups=list(ups),
        downs=list(downs),
        chosen=chosen,
        weights=weights,
        has_shared=True,
        expert_set=1,
        expert_sets=2,
        expected=dict(output=shares[:, 2, None] * first + shares[:, 3, None] * second + shared),
    )
    yield biased_experts()
    yield gated_shared_expert()


def gather_rows() -> Cases:
    values, rows, places = coarse(5, 7), torch.tensor([3, 3, 0, 4]), torch.tensor([2, 0, 5, 1])
    gathered = values.index_select(0, rows)
    yield dict(name="in order", input=values, rows=rows, expected=dict(output=gathered))
    yield dict(
        name="to given rows",
        input=values,
        rows=rows,
        output_rows=places,
        expected=dict(output=torch.zeros(6, 7).index_copy(0, places, gathered)),
    )


def scores_to_draw_from(logits: Tensor, seen: Tensor, pick: Json) -> Tensor:
    """After transformers' processors, and OpenAI's formula for the two penalties that it lacks."""
    # A slope far below float32's resolution gives ties to the lower id.
    scores = logits.double() - 1e-12 * torch.arange(VOCABULARY)
    repetition = transformers.RepetitionPenaltyLogitsProcessor(pick.get("repetition_penalty", 1.0))
    scores = repetition(seen[None], scores)
    uses = seen[pick["prompt_length"] :].bincount(minlength=VOCABULARY)
    scores -= uses * pick.get("frequency_penalty", 0) + (uses > 0) * pick.get("presence_penalty", 0)
    for token, bias in pick.get("biases", []):
        scores[0, token] += bias

    stages = []
    if "allowed" in pick:
        banned = set(range(VOCABULARY)) - set(pick["allowed"])
        stages.append(transformers.SuppressTokensLogitsProcessor(sorted(banned)))
    if pick.get("temperature") == 0:
        stages.append(transformers.TopKLogitsWarper(1))
    else:
        stages += [
            transformers.TemperatureLogitsWarper(pick.get("temperature", 1.0)),
            transformers.TopKLogitsWarper(pick.get("top_k", VOCABULARY)),
            transformers.TopPLogitsWarper(pick.get("top_p", 1.0)),
            transformers.MinPLogitsWarper(pick.get("min_p", 0.0)),
        ]
    return transformers.LogitsProcessorList(stages)(seen[None], scores)[0]


def sample() -> Cases:
    logits = coarse(1, VOCABULARY) / 2
    tied = logits.sign()
    # The prompt and the output each repeat some of the best tokens, and share some.
    ranked = logits[0].argsort(descending=True, stable=True)
    seen = ranked[[0, 1, 0, 2, 99, 2, 3, 3, 3, 4, 98, 5]]
    history = ranked[6].repeat(SLOTS.numel()).index_put((SLOTS[0],), seen)
    best, second, middle, worst = ranked[[0, 1, 50, 99]].tolist()
    biases = [(worst, 1.5), (best, -100.0), (worst, 1.5), (middle, 1.0)]
    allowed = [*range(1, 32, 3), *range(64, 96), 99]
    penalties = dict(repetition_penalty=1.3, frequency_penalty=0.2, presence_penalty=-0.6)
    cuts = dict(temperature=0.7, top_k=30, top_p=0.8, min_p=0.3)

    picks: list[tuple[str, Tensor, Json]] = [
        ("plain", logits, {}),
        ("a target", logits, dict(target=middle)),
        ("temperature", logits, dict(temperature=0.3)),
        ("greedy among ties", tied, dict(temperature=0)),
        ("top-k", logits, dict(top_k=7)),
        ("top-k among ties", tied, dict(top_k=5)),
        ("a large top-k among ties", tied, dict(top_k=70, temperature=9.0)),
        ("top-p", logits, dict(top_p=0.3)),
        ("top-p among ties", tied, dict(top_p=0.2)),
        ("top-p after temperature and top-k", logits, dict(temperature=0.2, top_k=12, top_p=0.6)),
        ("min-p after temperature", logits, dict(temperature=0.5, min_p=0.5)),
        ("top-p before min-p", logits, dict(top_p=0.4, min_p=0.6)),
        ("repetition", logits, dict(repetition_penalty=0.4)),
        ("frequency", logits, dict(frequency_penalty=-0.7)),
        ("presence", logits, dict(presence_penalty=-2.0)),
        ("repetition of negative logits", logits - 3, dict(repetition_penalty=0.3)),
        ("biases", logits, dict(biases=biases)),
        ("a mask", logits, dict(allowed=allowed)),
        ("a mask of fewer than top-k", logits, dict(allowed=[second, worst], top_k=9)),
        ("all at once", logits, penalties | cuts | dict(biases=biases, allowed=allowed)),
    ]
    for name, values, settings in picks:
        pick = settings | dict(row=3, prompt_length=5)
        scores = scores_to_draw_from(values, seen, pick)
        logprobs = values.log_softmax(-1)
        yield BATCH | dict(
            name=name,
            logits=values,
            history=history,
            pick=pick,
            expected=dict(
                probabilities=scores.softmax(-1).float(),
                logprobs=logprobs,
                top=stable_topk(logprobs, 4)[1],
            ),
        )


def keep_samples() -> Cases:
    request_slots = torch.tensor([2, 0, 2, 0, NO_REQUEST_SLOT, 3])
    targets = torch.tensor([NO_TARGET, NO_TARGET, NO_TARGET, 5, NO_TARGET, 0])
    picked, last_sampled = torch.arange(100, 106), torch.tensor([7, 8, 9, 10])

    # The ids rise, so a request slot's largest is its last.
    kept = (targets == NO_TARGET) & (request_slots != NO_REQUEST_SLOT)
    after = last_sampled.scatter_reduce(0, request_slots[kept], picked[kept], "amax")
    yield dict(
        name="samples, scores and picks without a request slot",
        request_slots=request_slots,
        targets=targets,
        picked=picked,
        last_sampled=last_sampled,
        expected=dict(last_sampled=after),
    )


def accept() -> Cases:
    """Each chain has four rows, and uses as many as it has drafts, and one more."""
    drafts = torch.tensor([3, 3, 3, 3, 1, 0, 3, 3])
    tokens = torch.arange(10, 42).view(8, 4)
    positions = 100 * torch.arange(8)[:, None] + torch.arange(4)
    picked = tokens + 1
    picked[1, 0] = picked[2, 1] = picked[3, 2] = 5
    finite = torch.ones_like(picked)
    finite[6, 2] = finite[7, 1] = 0

    # As transformers' assisted generation counts them: up to the first that differs.
    agrees = (picked[:, :-1] == tokens[:, 1:]) & (finite[:, 1:] == 1)
    accepted = agrees.cumprod(-1).sum(-1).minimum(drafts)
    first_rows = 4 * torch.arange(8)
    last_rows = first_rows + accepted
    yield dict(
        name="every length, and logits that are not finite",
        chains=torch.stack([first_rows, first_rows + 2, drafts], -1),
        positions=positions.flatten(),
        tokens=tokens.flatten(),
        picked=functional.pad(picked.flatten(), (2, 0)),
        finite=functional.pad(finite.flatten(), (2, 0)),
        expected=dict(
            last_rows=last_rows,
            next_tokens=picked.flatten()[last_rows],
            next_positions=positions.flatten()[last_rows] + torch.arange(1, 4)[:, None],
        ),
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


# An entry is a whole page of tokens.
POOLED = BATCH | dict(ratio=PAGE_SIZE, read_only=torch.tensor([0, 0, 0, 0, 0, 1]))


def token_counts(first_key: int) -> Tensor:
    """As transformers' masks for pooling have them. Earlier positions are padding to it."""
    return (torch.arange(SLOTS.shape[1] + 1) - first_key).clamp(min=0).repeat(len(SLOTS), 1)


def pooled_rows(first_key: int) -> tuple[Tensor, Tensor, Json]:
    """How many entries each row sees, whether it has just finished one, and the batch."""
    keys = POSITIONS + 1
    batch = POOLED | dict(first_key=first_key, positions=POSITIONS + first_key)
    if first_key > 0:  # the pages end there
        keys = keys.where(keys < SLOTS.shape[1], PAGE_SIZE * 2)
        batch["positions"] = keys - 1 + first_key
    return keys // PAGE_SIZE, keys % PAGE_SIZE == 0, batch


def locate_entries() -> Cases:
    for first_key in (0, 1):
        seen, finishes, batch = pooled_rows(first_key)
        groups = torch.arange(first_key, 20).unfold(0, PAGE_SIZE, PAGE_SIZE)
        numbers = groups[:, -1] // PAGE_SIZE
        yield batch | dict(
            name=f"from key {first_key}",
            expected=dict(
                last_entries=numbers[seen] - 1,
                read_only=(~finishes).long() | batch["read_only"],
                starts=groups[seen - 1, 0] * finishes,
            ),
        )


def pool() -> Cases:
    for heads, first_key in ((1, 0), (2, 1)):
        seen, finishes, batch = pooled_rows(first_key)
        values, gates = small_integers(2, SLOTS.numel(), heads * 32)
        bias = coarse(PAGE_SIZE, heads * 32)
        entries, *_ = deepseek_v4.compress_kv(
            values[SLOTS], gates[SLOTS], bias, token_counts(first_key), overlap_groups=heads - 1
        )
        is_made = finishes & (batch["read_only"] == 0)
        yield batch | dict(
            name=f"{heads} head(s) from key {first_key}",
            heads=heads,
            values=values,
            gates=gates,
            bias=bias,
            expected=dict(output=entries[SEQUENCES, seen - 1].where(is_made[:, None], 0)),
        )


def list_keys() -> Cases:
    top_k, window, first_entry_slot = 2, 4, 100
    scores = torch.randn(*SLOTS.shape, SLOTS.shape[1] // PAGE_SIZE)

    def expected(lists: list[Tensor]) -> Json:
        slots = torch.nn.utils.rnn.pad_sequence(lists, batch_first=True)
        return dict(slots=slots, counts=torch.tensor(list(map(len, lists))))

    for first_key in (0, 1):
        _, _, batch = pooled_rows(first_key)
        rows, counts = (SEQUENCES, batch["positions"]), token_counts(first_key)
        entries = deepseek_v4.select_compression_indices(scores, counts, top_k, PAGE_SIZE)[rows]
        tokens = glm5_next.select_compression_indices(scores, counts, top_k * PAGE_SIZE, PAGE_SIZE)
        slots = SLOTS[SEQUENCES]
        given = batch | dict(selected=entries + first_key)

        expanded = [own[seen[seen >= 0]] for own, seen in zip(slots, tokens[rows], strict=True)]
        yield given | dict(name=f"expands from key {first_key}", expected=expected(expanded))

        lists = []
        for own, chosen, position in zip(slots, entries, batch["positions"], strict=True):
            last_tokens = own[first_key + PAGE_SIZE - 1 :: PAGE_SIZE]
            places = first_entry_slot + last_tokens[chosen[chosen >= 0]] // PAGE_SIZE
            lists.append(torch.cat((places, own[first_key : position + 1][-window:])))
        yield given | dict(
            name=f"with a window from key {first_key}",
            window=window,
            first_entry_slot=first_entry_slot,
            expected=expected(lists),
        )


OPS: dict[str, Callable[[], Cases]] = {
    "StageTokens": stage_tokens,
    "RecallTokens": recall_tokens,
    "Embed": embed,
    "Sum": sum_parts,
    "RmsNorm": rms_norm,
    "LayerNorm": layer_norm,
    "Linear": linear,
    "HeadLinear": head_linear,
    "RopeAngles": rope_angles,
    "Rotate": rotate,
    "Gate": gate,
    "DeltaRule": delta_rule,
    "Store": store,
    "LocateEntries": locate_entries,
    "Pool": pool,
    "ListKeys": list_keys,
    "WriteStreams": write_streams,
    "ReadStreams": read_streams,
    "SelectKeys": select_keys,
    "Attend": attend,
    "Route": route,
    "FeedForward": feed_forward,
    "GatherRows": gather_rows,
    "Sample": sample,
    "KeepSamples": keep_samples,
    "Accept": accept,
}


def as_json(tensor: Tensor) -> Json:
    """Rows with their heads side by side, in the fewest digits that give the same float32."""
    numbers = [float(str(value)) for value in tensor.flatten().numpy()]
    values = [int(number) if number.is_integer() else number for number in numbers]
    return dict(width=tensor[0].numel(), values=values)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()

    sections = [f'"versions": "torch {torch.__version__}, transformers {transformers.__version__}"']
    for name, cases in OPS.items():
        torch.manual_seed(1)
        lines = [json.dumps(case, default=as_json, separators=(",", ":")) for case in cases()]
        sections.append(f'"{name}": [\n' + ",\n".join(lines) + "\n]")
    OUTPUT.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
