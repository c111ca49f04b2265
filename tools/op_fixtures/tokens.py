"""The ops that feed tokens in, and those that draw and accept them."""

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from .inputs import (
    BATCH,
    NO_REQUEST_SLOT,
    NO_TARGET,
    ROW_SLOTS,
    SLOTS,
    VOCABULARY,
    Cases,
    Json,
    coarse,
    stable_topk,
)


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
