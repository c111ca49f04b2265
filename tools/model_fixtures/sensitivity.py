"""Checks that a fixture can tell a missing feature from rounding."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from .files import Json, Weights, with_text_keys
from .reference import Reference

# Tests allow narrow arithmetic a mean error of 0.08; these lie on either side of that.
MAX_ROUNDING_ERROR = 0.04
MIN_FEATURE_EFFECT = 0.1
# They allow float32 no error above 0.002.
MIN_DETAIL_EFFECT = 0.005
MAX_FP8_CACHE_ERROR = 0.15


@dataclass(frozen=True)
class Rewrite:
    """Changes the weights whose published names match."""

    pattern: str
    change: Callable[[Tensor], Tensor] = torch.zeros_like


@dataclass(frozen=True)
class Override:
    """Sets an attribute of the modules of transformers whose names match."""

    pattern: str
    attribute: str
    value: object


# Keys to replace in the config, a pattern of biases and norm weights to reset, or one of the above.
Change = Json | str | Rewrite | Override
Changes = dict[str, Change]


def _through_fp8(x: Tensor) -> Tensor:
    return x.to(torch.float8_e4m3fn).to(x.dtype)


class _Fp8Cache(DynamicCache):  # type: ignore[misc]  # transformers is untyped to the linter
    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> Any:
        return super().update(_through_fp8(keys), _through_fp8(values), *args, **kwargs)

    def update_compressed_states(self, states: Tensor, *args: Any, **kwargs: Any) -> Any:
        return super().update_compressed_states(_through_fp8(states), *args, **kwargs)


def _mean_error(reference: Reference, cases: list[Json], cache: type = DynamicCache) -> float:
    errors = []
    for case in cases:
        prompt = case["prompt_ids"]
        hidden = reference.run(prompt, cache=cache(config=reference.config)).hidden
        logprobs = reference.logprobs(hidden)
        top5 = logprobs.gather(1, torch.tensor(case["top5_ids"]))
        errors.append((top5 - torch.tensor(case["top5_logprobs"])).flatten())
        errors.append(
            logprobs[range(len(prompt) - 1), prompt[1:]] - torch.tensor(case["next_logprob"])
        )
    return float(torch.cat(errors).abs().mean())


def _changed(config: Json, weights: Weights, change: Change) -> Reference:
    match change:
        case str():
            neutral = torch.zeros_like if change.endswith("bias") else torch.ones_like
            return _changed(config, weights, Rewrite(change, neutral))
        case Rewrite(pattern, rewrite):
            new = {name: rewrite(w) for name, w in weights.items() if re.search(pattern, name)}
            return Reference(config, weights | new)
        case Override(pattern, attribute, value):
            reference = Reference(config, weights)
            for name, module in reference.decoder.named_modules():
                if re.search(pattern, name):
                    setattr(module, attribute, value)
            return reference
        case _:
            return Reference(with_text_keys(config, change), weights)


def check_sensitivity(
    config: Json, weights: Weights, cases: list[Json], features: Changes, details: Changes
) -> bool:
    """Prints how far rounding and each change move the log-probabilities."""
    verdicts = []

    def report(what: str, error: float, passed: bool) -> None:
        print(f"  {error:.3f}  {what}{'' if passed else '  (fails)'}")
        verdicts.append(passed)

    narrow = Reference(config, weights, torch.bfloat16)
    for what, cache, most in (
        ("BF16 arithmetic", DynamicCache, MAX_ROUNDING_ERROR),
        ("BF16 arithmetic and an FP8 cache", _Fp8Cache, MAX_FP8_CACHE_ERROR),
    ):
        error = _mean_error(narrow, cases, cache)
        report(what, error, error < most)
    for changes, least in ((features, MIN_FEATURE_EFFECT), (details, MIN_DETAIL_EFFECT)):
        for name, change in changes.items():
            effect = _mean_error(_changed(config, weights, change), cases)
            report(f"without {name}", effect, effect > least)
    return all(verdicts)
