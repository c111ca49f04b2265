"""Routers and feed-forward layers."""

from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.models.deepseek_v3 import modeling_deepseek_v3 as deepseek
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek_v4
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.qwen3_5_moe import modeling_qwen3_5_moe as qwen3_5_moe
from transformers.models.qwen3_moe import modeling_qwen3_moe as qwen

from .inputs import Cases, Json, coarse, small_integers, stable_topk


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
