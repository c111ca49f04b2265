"""Chooses a prompt token by token, as far from any top-k tie as the candidates allow."""

import torch
from transformers import DynamicCache

from .reference import Reference

REPEAT_DISTANCE = 130  # a prompt repeats no token sooner


class _Search:
    """One step tries all candidates as a batch, each on its own copy of the caches."""

    def __init__(self, reference: Reference, first: int) -> None:
        self.reference = reference
        self.caches = [DynamicCache(config=reference.config)]
        if reference.head:
            self.caches.append(DynamicCache(config=reference.head.model.config))
        self.states = reference.run([first], cache=self.caches[0]).handed_on
        self.best = 0

    def advance(self, candidates: list[int]) -> list[int]:
        """Ranks the candidates, those farthest from a tie first, and goes on from the first."""
        copies = torch.full((len(candidates),), self.best)
        for cache in self.caches:
            cache.reorder_cache(copies)
        batch = torch.tensor(candidates)[:, None]
        _, clearance, states = self.reference.run(batch, cache=self.caches[0])
        if self.reference.head:
            draft = self.reference.run_draft(batch, self.states[copies], cache=self.caches[1])
            clearance = torch.minimum(clearance, 10 * draft.gaps)  # the main model comes first
        order = clearance.argsort(descending=True, stable=True)
        self.states, self.best = states, int(order[0])
        return [candidates[i] for i in order]


def clear_prompts(
    reference: Reference, length: int, text_ids: int, limit: int | None
) -> list[list[int]]:
    """Prompts that differ in their last token, the clearest first."""
    ids = torch.randint(text_ids, (1,)).tolist()
    search = _Search(reference, ids[0]) if reference.makes_choices else None
    while len(ids) < length:
        candidates = sorted(set(range(text_ids)) - set(ids[-REPEAT_DISTANCE:]))
        if limit or not search:
            candidates = [candidates[i] for i in torch.randperm(len(candidates))[:limit]]
        ranked = search.advance(candidates) if search else candidates
        ids.append(ranked[0])
    return [[*ids[:-1], last] for last in ranked]
