"""Requests that are within the limits, and yet would cost a naive server seconds or gigabytes.

Those of different random generators share nothing that a cache could keep.
"""

import json
import random
import re
import string

from ..servers import Json
from .cases import COMPLETIONS, Case
from .wire import Answer, post

MOST_RSS_MB = 500
OPEN_BRACKET = 58  # in the tiny model's vocabulary


def _completion(**fields: object) -> Case:
    return Case(COMPLETIONS, dict(temperature=0, stream=False) | fields)


def _tokens(rng: random.Random, count: int) -> list[int]:
    return rng.choices(range(256), k=count)


def nested_arrays(rng: random.Random, count: int = 150) -> Case:
    """Each bracket could open any of the arrays, so the readings multiply with the depth."""
    arrays = [
        {"type": "array", "items": {"$ref": "#"}, "minItems": 0, "maxItems": most}
        for most in rng.sample(range(100, 100 + 5 * count), count)
    ]
    return _completion(
        prompt="Hello",
        json_schema=dict(anyOf=arrays),
        logit_bias={OPEN_BRACKET: 100},
        max_tokens=64,
        stream=rng.random() < 0.5,
    )


def many_patterns(rng: random.Random, count: int = 1200, tokens: int = 2000) -> Case:
    """Each is quick to compile, but every token leaves them in a new combination of states."""

    def pattern() -> Json:
        a, b, c, d, e, f, *word = rng.choices(string.ascii_lowercase, k=14)
        return dict(type="string", pattern=f"^[^{a}{b}]*{c}[^{d}{e}]*{f}.*{''.join(word)}$")

    return _completion(
        prompt="Hello",
        json_schema=dict(anyOf=[pattern() for _ in range(count)]),
        max_tokens=tokens,
        temperature=5,
        seed=rng.getrandbits(30),
        stream=rng.random() < 0.5,
    )


def echoed_prompts(rng: random.Random, count: int = 10, tokens: int = 4000) -> Case:
    prompts = [_tokens(rng, tokens) for _ in range(count)]
    return _completion(prompt=prompts, n=16, echo=True, logprobs=20, max_tokens=1)


def scored_stream(rng: random.Random, choices: int = 1, tokens: int = 4000) -> Case:
    """Each event repeats all the log-probabilities before it."""
    sampling = dict(n=choices, max_new_tokens=tokens, ignore_eos=True, seed=rng.getrandbits(30))
    body = dict(text="Hello", sampling_params=sampling, return_logprob=True, top_logprobs_num=20)
    return Case("/generate", dict(body, stream=True))


def many_choices(rng: random.Random, tokens: int = 64) -> Case:
    prompts = rng.choices(string.ascii_letters, k=256)
    return _completion(prompt=prompts, n=16, max_tokens=tokens, ignore_eos=True)


def deep_choices(rng: random.Random, tokens: int = 3900) -> Case:
    """Every row of their steps attends to a long prompt."""
    return _completion(prompt=_tokens(rng, tokens), n=16, max_tokens=190, ignore_eos=True)


def long_prompt(rng: random.Random, tokens: int = 4000) -> Case:
    return _completion(prompt=_tokens(rng, tokens), max_tokens=4, logprobs=0)


def with_small_values(case: Case, key: str, rng: random.Random, size: int = 15_000_000) -> bytes:
    """The case's request, padded to `size` by a field that the server does not know."""
    value = rng.choice([b"{},", b"[],", b'"",', b"[%d]," % rng.randrange(10), b'{"":0},'])
    start = json.dumps(case.body).removesuffix("}") + f', "unknown": [{rng.random()},'
    return post(case.path, b"%b%b0]}" % (start.encode(), value * (size // len(value))), key)


def flag_named(answer: Answer) -> str:
    return " ".join(re.findall(r"--[a-z][a-z-]+", answer.error)[:1])


def is_proper(answer: Answer) -> bool:
    """Whether a heavy request may get this: an answer, a refusal, or a stream ended at a limit."""
    if answer.status == 200:
        return not answer.error or ("server_error" not in answer.error and bool(flag_named(answer)))
    return answer.status in (400, 413) or (answer.status == 429 and "Retry-After: " in answer.head)
