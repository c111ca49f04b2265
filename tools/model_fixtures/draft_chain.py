"""Greedy MTP drafts beyond the first, through transformers' decoder layer."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from .reference import Reference


class _FirstSelection:
    """A hook for an indexer, by which later steps read the keys that the first one selected."""

    def __init__(self) -> None:
        self.selected: Tensor | None = None

    def __call__(self, _indexer: Any, _inputs: Any, keys: Tensor) -> Tensor:
        if self.selected is None:
            self.selected = keys[:, -1:]
            return keys
        return self.selected


def draft_chain(reference: Reference, ids: list[int], steps: int) -> tuple[Tensor, Tensor]:
    """Each step's log-probabilities and top-k gap, for the drafts that follow all of `ids`."""
    assert reference.head
    model = reference.head.model
    cache = DynamicCache(config=model.config)
    tokens, previous = ids[1:], reference.run(ids[:-1]).handed_on
    logprobs, gaps = [], []

    with ExitStack() as hooks:
        if getattr(reference.config, "index_share_for_mtp_iteration", False):
            indexer = model.layers[0].self_attn.indexer
            hooks.enter_context(indexer.register_forward_hook(_FirstSelection()))
        for _ in range(steps):
            step = reference.run_draft(tokens, previous, cache=cache)
            logprobs.append(reference.logprobs(step.hidden[-1]))
            gaps.append(step.gaps[-1])
            tokens, previous = [int(logprobs[-1].argmax())], step.handed_on[-1:]
    return torch.stack(logprobs), torch.stack(gaps)
