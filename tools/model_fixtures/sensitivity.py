"""Checks that a fixture can tell a missing feature from rounding."""

import re

import torch
from torch import Tensor

from .files import Json, Weights
from .reference import Reference

# Tests allow narrow arithmetic a mean error of 0.08; these lie on either side of that.
MAX_ROUNDING_ERROR = 0.04
MIN_FEATURE_EFFECT = 0.1


def _mean_error(reference: Reference, cases: list[Json]) -> float:
    errors = []
    for case in cases:
        prompt = case["prompt_ids"]
        logprobs = reference.logprobs(reference.run(prompt)[0])
        top5 = logprobs.gather(1, torch.tensor(case["top5_ids"]))
        errors.append((top5 - torch.tensor(case["top5_logprobs"])).flatten())
        errors.append(
            logprobs[range(len(prompt) - 1), prompt[1:]] - torch.tensor(case["next_logprob"])
        )
    return float(torch.cat(errors).abs().mean())


def _reset(name: str, weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if name.endswith("bias") else torch.ones_like(weight)


def check_sensitivity(
    config: Json, weights: Weights, cases: list[Json], features: dict[str, Json | str]
) -> bool:
    """Prints how far BF16 arithmetic and the loss of each feature move the log-probabilities."""
    rounding = _mean_error(Reference(config, weights, torch.bfloat16), cases)
    print(f"  {rounding:.3f}  BF16 arithmetic")
    passed = rounding < MAX_ROUNDING_ERROR
    for feature, change in features.items():
        if isinstance(change, str):
            reset = {
                name: _reset(name, w) for name, w in weights.items() if re.search(change, name)
            }
            changed = Reference(config, weights | reset)
        else:
            changed = Reference(config | change, weights)
        effect = _mean_error(changed, cases)
        print(f"  {effect:.3f}  without {feature}")
        passed &= effect > MIN_FEATURE_EFFECT
    return passed
