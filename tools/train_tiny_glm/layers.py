"""GLM's layers, written for fast training on a CPU. Attributes have the checkpoint's names.

Weights are float32, and each layer computes in the type of its input.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import shape

_GROUP_STEP = 16  # each new shape makes PyTorch generate new kernels
_BIAS_STEP = 1e-3

_FREQUENCIES = shape.ROPE_THETA ** -(torch.arange(0, shape.ROPE_WIDTH, 2) / shape.ROPE_WIDTH)
_ANGLES = torch.arange(shape.MAX_POSITIONS)[:, None] * _FREQUENCIES
_ROTATIONS = torch.polar(torch.ones_like(_ANGLES), _ANGLES)


class Module(nn.Module):  # type: ignore[misc]  # torch is untyped to the linter
    pass


def _matrix(*size: int, gain: float = 1) -> Tensor:
    return nn.Parameter(torch.randn(size) * gain * size[-1] ** -0.5)


def _rope(x: Tensor, positions: Tensor) -> Tensor:
    """x is [sequences, rows, heads, ROPE_WIDTH]."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * _ROTATIONS[positions].unsqueeze(-2)).flatten(-2).to(x.dtype)


def _gated(both: Tensor) -> Tensor:
    gate, up = both.chunk(2, -1)
    return F.silu(gate) * up


class Linear(Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = _matrix(outputs, inputs, gain=gain)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype))


class Norm(Module):
    def __init__(self, width: int = shape.HIDDEN) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.weight.shape, self.weight.to(x.dtype), shape.NORM_EPSILON)


class Indexer(Module):
    def __init__(self) -> None:
        super().__init__()
        self.wq_b = Linear(shape.QUERY_RANK, shape.INDEX_HEADS * shape.INDEX_WIDTH)
        self.wk = Linear(shape.HIDDEN, shape.INDEX_WIDTH)
        self.k_norm = nn.LayerNorm(shape.INDEX_WIDTH, eps=1e-6)
        self.weights_proj = Linear(shape.HIDDEN, shape.INDEX_HEADS, gain=0.5)

    def forward(self, x: Tensor, latent: Tensor, positions: Tensor, context: Tensor) -> Tensor:
        """Scores each row of `context` for each row of x. No gradient reaches the inputs."""

        def rotated(heads: Tensor, at: Tensor) -> Tensor:
            turning, still = heads.split([shape.ROPE_WIDTH, heads.shape[-1] - shape.ROPE_WIDTH], -1)
            return torch.cat([_rope(turning, at), still], -1).flatten(1, 2)

        queries = self.wq_b(latent.detach()).unflatten(-1, (shape.INDEX_HEADS, -1))
        keys = self.k_norm(self.wk(context.detach()).float()).to(x.dtype).unsqueeze(2)
        products = rotated(queries, positions) @ rotated(keys, torch.arange(keys.shape[1])).mT
        weights = self.weights_proj(x.detach()) * (shape.INDEX_HEADS * shape.INDEX_WIDTH) ** -0.5
        by_head = products.relu().unflatten(1, (-1, shape.INDEX_HEADS))
        return (by_head * weights.unsqueeze(-1)).sum(2).float()


class Attention(Module):
    def __init__(self, has_indexer: bool) -> None:
        super().__init__()
        plain, rope, value = shape.PLAIN_WIDTH, shape.ROPE_WIDTH, shape.VALUE_WIDTH
        self.q_a_proj = Linear(shape.HIDDEN, shape.QUERY_RANK)
        self.q_a_layernorm = Norm(shape.QUERY_RANK)
        self.q_b_proj = Linear(shape.QUERY_RANK, shape.HEADS * (plain + rope), gain=0.5)
        self.kv_a_proj_with_mqa = Linear(shape.HIDDEN, shape.LATENT_RANK + rope)
        self.kv_a_layernorm = Norm(shape.LATENT_RANK)
        self.kv_b_proj = Linear(shape.LATENT_RANK, shape.HEADS * (plain + value))
        self.o_proj = Linear(shape.HEADS * value, shape.HIDDEN, gain=0.2)
        self.indexer = Indexer() if has_indexer else None

    def query_latent(self, x: Tensor) -> Tensor:
        return self.q_a_layernorm(self.q_a_proj(x))

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each is [sequences, heads, rows, width]."""
        latent, rope = self.kv_a_proj_with_mqa(x).split([shape.LATENT_RANK, shape.ROPE_WIDTH], -1)
        heads = self.kv_b_proj(self.kv_a_layernorm(latent)).unflatten(-1, (shape.HEADS, -1))
        plain, values = heads.transpose(1, 2).split([shape.PLAIN_WIDTH, shape.VALUE_WIDTH], -1)
        rope = _rope(rope.unsqueeze(2), torch.arange(x.shape[1])).transpose(1, 2)
        return torch.cat([plain, rope.expand(-1, shape.HEADS, -1, -1)], -1), values.contiguous()

    def scores(self, latent: Tensor, positions: Tensor, keys: Tensor) -> Tensor:
        heads = self.q_b_proj(latent * keys.shape[-1] ** -0.5).unflatten(-1, (shape.HEADS, -1))
        plain, rope = heads.split([shape.PLAIN_WIDTH, shape.ROPE_WIDTH], -1)
        parts = [plain.transpose(1, 2), _rope(rope, positions).transpose(1, 2)]
        return torch.cat(parts, -1) @ keys.mT

    def mix(self, weights: Tensor, values: Tensor) -> Tensor:
        return self.o_proj((weights @ values).transpose(1, 2).flatten(2))


class FeedForward(Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate_up = _matrix(2, width, shape.HIDDEN)
        self.down = _matrix(shape.HIDDEN, width, gain=0.2)

    def forward(self, x: Tensor) -> Tensor:
        hidden = _gated(F.linear(x, self.gate_up.to(x.dtype).flatten(0, 1)))
        return F.linear(hidden, self.down.to(x.dtype))


class Router(Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = _matrix(shape.EXPERTS, shape.HIDDEN, gain=0.5)
        self.e_score_correction_bias = nn.Buffer(torch.zeros(shape.EXPERTS))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's experts and their weights. In training, the bias evens out the load."""
        scores = F.linear(x.float(), self.weight).sigmoid()
        chosen = (scores.detach() + self.e_score_correction_bias).topk(shape.EXPERTS_PER_TOKEN)[1]
        if self.training:
            load = chosen.flatten().bincount(minlength=shape.EXPERTS).float()
            self.e_score_correction_bias += _BIAS_STEP * (load.mean() - load).sign()
        weights = scores.gather(1, chosen)
        return chosen, weights * (shape.ROUTED_SCALE / (weights.sum(1, keepdim=True) + 1e-20))


class Experts(Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate_up = _matrix(shape.EXPERTS, 2, shape.EXPERT_WIDTH, shape.HIDDEN)
        self.down = _matrix(shape.EXPERTS, shape.HIDDEN, shape.EXPERT_WIDTH, gain=0.1)

    def forward(self, x: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
        """Sorts the rows by expert, and fills each group up with rows that are never read."""
        counts = chosen.flatten().bincount(minlength=shape.EXPERTS)
        filling = -counts % _GROUP_STEP
        ends = (counts + filling).cumsum(0).int()
        order = torch.cat([chosen.flatten(), torch.repeat_interleave(filling)]).argsort(stable=True)
        sources = (order // shape.EXPERTS_PER_TOKEN).clamp(max=len(x) - 1)
        slots = order.argsort()[: chosen.numel()].view_as(chosen)

        gate_up = self.gate_up.to(x.dtype).flatten(1, 2)
        hidden = _gated(F.grouped_mm(x.index_select(0, sources), gate_up.mT, offs=ends))
        outputs = F.grouped_mm(hidden, self.down.to(x.dtype).mT, offs=ends)
        by_token = outputs.index_select(0, slots.flatten()).unflatten(0, chosen.shape)
        return (by_token * weights.to(x.dtype).unsqueeze(-1)).sum(1)


class MixtureOfExperts(Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate = Router()
        self.experts = Experts()
        self.shared_experts = FeedForward(shape.EXPERT_WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        return (self.experts(rows, *self.gate(rows)) + self.shared_experts(rows)).view_as(x)
