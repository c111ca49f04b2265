"""Greedy MTP drafts beyond the first, through transformers' decoder layer."""

import torch
from torch import Tensor

from .reference import Reference


def draft_chain(reference: Reference, ids: list[int], steps: int) -> tuple[Tensor, Tensor]:
    """Each step's log-probabilities and top-k gap, for the drafts that follow all of `ids`."""
    tokens = ids[1:]
    previous, _ = reference.run(ids[:-1])
    first_row = len(tokens) - 1
    selected = None
    logprobs, gaps = [], []

    for _ in range(steps):
        visible = torch.ones(len(tokens), len(tokens), dtype=torch.bool).tril()
        if selected is not None:
            visible[first_row + 1 :] = False
            visible[first_row + 1 :, selected] = True
        mask = torch.where(visible, 0.0, torch.finfo(torch.float32).min)[None, None]

        outputs: list[tuple[Tensor, ...]] = []
        attention = reference.draft.layers[0].self_attn
        with attention.register_forward_hook(lambda _m, _i, out, to=outputs: to.append(out)):
            states, step_gaps = reference.run_draft(tokens, previous, attention_mask=mask)
        if selected is None and getattr(reference.config, "index_share_for_mtp_iteration", False):
            selected = outputs[0][2][0, first_row].long()

        logprobs.append(reference.logprobs(states[-1]))
        gaps.append(step_gaps[-1])
        tokens = [*tokens, int(logprobs[-1].argmax())]
        previous = torch.cat([previous, states[-1:]])
    return torch.stack(logprobs), torch.stack(gaps)
