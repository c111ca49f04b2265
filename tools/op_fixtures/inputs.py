"""The batch that the cases share, and the values that they draw."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

Json = dict[str, Any]
Cases = Iterator[Json]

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


def choose_keys(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The best keys that each row sees, as a list that zeros fill up and as a mask."""
    _, best = stable_topk(scores.masked_fill(~IS_SEEN, -math.inf), count)
    best = best.sort().values
    mask = torch.zeros_like(IS_SEEN).scatter(1, best, True) & IS_SEEN
    return best * IS_SEEN.gather(1, best), mask
