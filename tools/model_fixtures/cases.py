"""Prompts whose results do not hang on a near-tie, and those results."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import PreTrainedTokenizerFast

from .draft_chain import draft_chain
from .files import TEXT, Json
from .reference import Reference
from .search import clear_prompts

GREEDY_STEPS = 24
DRAFT_STEPS = 8
MIN_GAP = 3e-4  # of any top-k choice from a tie, in standard deviations of its scores
MIN_MARGIN = 0.02  # of the best log-probability over the second, in a greedy step


def _rounded(values: Tensor) -> list[Any]:
    return list(values.double().round(decimals=6).tolist())


def _gaps(gaps: Tensor) -> Json:
    return dict(topk_gap=_rounded(gaps)) if gaps.isfinite().all() else {}


def _top5(logprobs: Tensor, gaps: Tensor) -> Json:
    values, ids = logprobs.topk(5)
    return dict(top5_ids=ids.tolist(), top5_logprobs=_rounded(values), **_gaps(gaps))


def chain_case(reference: Reference, ids: list[int]) -> Json:
    """The drafts that follow `ids`, up to the first step that is too close to a tie."""
    logprobs, gaps = draft_chain(reference, ids, DRAFT_STEPS)
    best = logprobs.topk(2).values
    clear = (gaps >= MIN_GAP) & (best[:, 0] - best[:, 1] >= MIN_MARGIN / 10)
    steps = int(clear.cumprod(0).sum())
    return _top5(logprobs[:steps], gaps[:steps])


def _case(reference: Reference, prompt: list[int], text_ids: int) -> Json | None:
    """The expected values for one prompt, or None if a decision in it is too close to a tie."""
    ids, length = list(prompt), len(prompt)
    for _ in range(GREEDY_STEPS):
        hidden, gaps, handed_on = reference.run(ids)
        logprobs = reference.logprobs(hidden)
        best = logprobs[length - 1 :].topk(2).values
        margins = best[:, 0] - best[:, 1]
        ids.append(int(logprobs[-1].argmax()))
        if gaps.min() < MIN_GAP or margins.min() < MIN_MARGIN or ids[-1] >= text_ids:
            return None

    greedy = dict(ids=ids[length:], logprobs=_rounded(best[:, 0]), margins=_rounded(margins))
    case = dict(
        prompt_ids=prompt,
        next_logprob=_rounded(logprobs[range(length - 1), prompt[1:]]),
        greedy=greedy | _gaps(gaps[length - 1 :]),
        **_top5(logprobs[:length], gaps[:length]),
    )
    if reference.head:
        draft_hidden, draft_gaps, _ = reference.run_draft(ids[1 : length + 1], handed_on[:length])
        if draft_gaps.min() < MIN_GAP:
            return None
        case["mtp"] = _top5(reference.logprobs(draft_hidden), draft_gaps)
        case["mtp_chain"] = chain_case(reference, ids[: length + 1])
    return case


def _first_clear(
    reference: Reference, options: Iterable[tuple[list[int], Json]], text_ids: int
) -> Json:
    for prompt, extra in options:
        if case := _case(reference, prompt, text_ids):
            return case | extra
    raise SystemExit("every candidate prompt was too close to a tie; try another seed")


def wide_case(reference: Reference, length: int, text_ids: int, candidates: int | None) -> Json:
    prompts = clear_prompts(reference, length, text_ids, candidates)
    return _first_clear(reference, ((prompt, {}) for prompt in prompts), text_ids)


def chat_case(reference: Reference, folder: Path, text_ids: int) -> Json:
    tokenizer: Any = PreTrainedTokenizerFast.from_pretrained(folder)
    chats = ([dict(role="user", content=f"{number}. {TEXT}")] for number in range(200))
    options = (
        (
            tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False),
            dict(messages=chat),
        )
        for chat in chats
    )
    return _first_clear(reference, options, text_ids)
