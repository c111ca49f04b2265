"""Keys that are pooled over several tokens."""

import torch
from torch import Tensor
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek_v4
from transformers.models.glm5_next import modeling_glm5_next as glm5_next

from .inputs import (
    BATCH,
    PAGE_SIZE,
    POSITIONS,
    SEQUENCES,
    SLOTS,
    Cases,
    Json,
    coarse,
    small_integers,
)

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
