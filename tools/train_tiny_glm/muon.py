"""Muon: momentum whose singular values are evened out, which suits hidden matrices."""

from collections import defaultdict

import torch
from torch import Tensor

_MOMENTUM = 0.95
_DECAY = 0.03
# A polynomial that drives singular values towards 1, from Keller Jordan's description of Muon.
_A, _B, _C = 3.4445, -4.7750, 2.0315


def _orthogonalize(x: Tensor) -> Tensor:
    """x is a stack of matrices that are no taller than wide."""
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x


class Muon(torch.optim.Optimizer):  # type: ignore[misc]  # torch is untyped to the linter
    """Unlike PyTorch's, it takes stacks of matrices, and handles all of one shape at once."""

    def __init__(self, parameters: list[Tensor], rate: float) -> None:
        super().__init__(parameters, dict(lr=rate))

    def step(self) -> None:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            if parameter.grad is not None:
                by_shape[parameter.shape[-2:]].append(parameter)

        for (rows, columns), parameters in by_shape.items():
            parts = [self._direction(parameter).view(-1, rows, columns) for parameter in parameters]
            stack = torch.cat(parts)
            stack = _orthogonalize(stack.mT).mT if rows > columns else _orthogonalize(stack)
            rate = group["lr"] * max(1, rows / columns) ** 0.5
            updates = stack.split([len(part) for part in parts])
            for parameter, update in zip(parameters, updates, strict=True):
                parameter.data.mul_(1 - group["lr"] * _DECAY)
                parameter.data.sub_(update.float().reshape_as(parameter), alpha=rate)

    def _direction(self, parameter: Tensor) -> Tensor:
        state = self.state[parameter]
        if not state:
            state["momentum"] = torch.zeros_like(parameter)
        state["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM)
        return parameter.grad.lerp_(state["momentum"], _MOMENTUM).bfloat16().contiguous()
