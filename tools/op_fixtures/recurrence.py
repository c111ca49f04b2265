"""The delta rule of KDA and Gated DeltaNet."""

from unittest import mock

import torch
from transformers.models.glm5_next import modeling_glm5_next as glm5_next
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen3_5

from .inputs import ROWS, Cases, coarse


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
