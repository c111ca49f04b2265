"""The model with its MTP layer, and the losses that train them and their indexers."""

import enum
import math
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import shape
from .batches import Batch
from .layers import Attention, FeedForward, Linear, MixtureOfExperts, Module, Norm

_IGNORED = -100
_ROW_STEP = 64  # each new shape makes PyTorch generate new kernels


class Indexing(enum.Enum):
    OFF = enum.auto()  # dense attention
    LEARNING = enum.auto()  # dense attention, which the indexers learn to imitate
    SPARSE = enum.auto()  # they go on learning, and attention reads only what they select


@dataclass
class Selection:
    """The keys that some rows may read, in all the layers or draft steps that share them."""

    causal: Tensor  # 0 or minus infinity for each row and key
    index_scores: Tensor | None = None
    sparse: Tensor | None = None
    dense_weights: list[Tensor] = field(default_factory=list)

    def select(self, index_scores: Tensor, indexing: Indexing) -> None:
        self.index_scores = scores = index_scores + self.causal
        if indexing is Indexing.SPARSE and scores.shape[-1] > shape.INDEX_TOP_K:
            best = scores.detach().topk(shape.INDEX_TOP_K, sorted=False).indices
            unselected = torch.full_like(scores, -math.inf, dtype=self.causal.dtype)
            self.sparse = unselected.scatter_(-1, best, 0) + self.causal

    def softmax(self, scores: Tensor) -> Tensor:
        mask = self.causal if self.sparse is None else self.sparse
        weights = (scores + mask.unsqueeze(1)).softmax(-1)
        if self.index_scores is not None:
            dense = weights.detach()
            if self.sparse is not None:
                dense = (scores.detach() + self.causal.unsqueeze(1)).softmax(-1)
            self.dense_weights.append(dense.sum(1))
        return weights

    def indexer_loss(self) -> Tensor:
        """Top-k passes no gradient, so the scores learn where dense attention looks."""
        if self.index_scores is None:
            return torch.zeros(())
        target = torch.stack(self.dense_weights).mean(0).float() / shape.HEADS
        return -(target * self.index_scores.log_softmax(-1).clamp(min=-1e4)).sum(-1).mean()


def _causal_mask(positions: Tensor, keys: int, dtype: torch.dtype) -> Tensor:
    return torch.where(torch.arange(keys) <= positions.unsqueeze(-1), 0, -math.inf).to(dtype)


class Layer(Module):
    def __init__(self, has_indexer: bool, has_experts: bool) -> None:
        super().__init__()
        self.input_layernorm = Norm()
        self.self_attn = Attention(has_indexer)
        self.post_attention_layernorm = Norm()
        self.mlp = MixtureOfExperts() if has_experts else FeedForward(shape.DENSE_WIDTH)

    def forward(
        self,
        h: Tensor,
        latent: Tensor,
        positions: Tensor,
        cache: tuple[Tensor, Tensor],
        selection: Selection,
    ) -> Tensor:
        keys, values = cache
        weights = selection.softmax(self.self_attn.scores(latent, positions, keys))
        h = h + self.self_attn.mix(weights, values)
        return h + self.mlp(self.post_attention_layernorm(h))


class DraftLayer(Layer):
    def __init__(self) -> None:
        super().__init__(has_indexer=True, has_experts=True)
        self.enorm = Norm()
        self.hnorm = Norm()
        self.eh_proj = Linear(2 * shape.HIDDEN, shape.HIDDEN)
        self.shared_head = nn.ModuleDict(dict(norm=Norm()))

    def join(self, embeddings: Tensor, states: Tensor) -> Tensor:
        return self.eh_proj(torch.cat([self.enorm(embeddings), self.hnorm(states)], -1))


class Model(Module):
    def __init__(self, dtype: torch.dtype = torch.bfloat16) -> None:
        super().__init__()
        self.dtype = dtype
        self.embed_tokens = nn.Embedding(shape.VOCABULARY, shape.HIDDEN)
        self.layers = nn.ModuleList(
            Layer(kind == "full", i >= shape.DENSE_LAYERS)
            for i, kind in enumerate(shape.INDEXER_TYPES)
        )
        self.layers.append(DraftLayer())
        self.norm = Norm()
        self.lm_head = Linear(shape.HIDDEN, shape.VOCABULARY, gain=0.3)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embed_tokens(tokens).to(self.dtype)

    def forward(self, tokens: Tensor, indexing: Indexing) -> tuple[Tensor, Tensor]:
        """The states after the final norm, and the indexers' loss."""
        positions = torch.arange(tokens.shape[1])[None]
        causal = _causal_mask(positions, tokens.shape[1], self.dtype)
        selections: list[Selection] = []
        h = self.embed(tokens)
        for layer in self.layers[: shape.LAYERS]:
            attention = layer.self_attn
            x = layer.input_layernorm(h)
            latent = attention.query_latent(x)
            if attention.indexer:
                selections.append(Selection(causal))
                if indexing is not Indexing.OFF:
                    selections[-1].select(attention.indexer(x, latent, positions, x), indexing)
            h = layer(h, latent, positions, attention.keys_and_values(x), selections[-1])
        return self.norm(h), sum(selection.indexer_loss() for selection in selections)

    def draft(
        self, tokens: Tensor, states: Tensor, starts: Tensor, depth: int, indexing: Indexing
    ) -> tuple[Tensor, Tensor]:
        """Drafts from the rows `starts` as the engine does, given that each draft was right.

        Only first steps enter the cache, and later steps read the keys that the first selected.
        Returns the states, [sequences, starts, depth, HIDDEN], and the indexer's loss.
        """
        layer = self.layers[shape.LAYERS]
        attention = layer.self_attn
        following = F.pad(tokens, (0, depth))[:, 1:]
        context = layer.input_layernorm(
            layer.join(self.embed(following[:, : tokens.shape[1]]), states)
        )
        cache = attention.keys_and_values(context)
        selection = Selection(_causal_mask(starts, tokens.shape[1], self.dtype))

        state = states.take_along_dim(starts.unsqueeze(-1), 1)
        drafted = []
        for step in range(depth):
            h = layer.join(self.embed(following.gather(1, starts + step)), state)
            x = layer.input_layernorm(h)
            latent = attention.query_latent(x)
            if step == 0 and indexing is not Indexing.OFF:
                selection.select(attention.indexer(x, latent, starts, context), indexing)
            state = layer.shared_head.norm(layer(h, latent, starts + step, cache, selection))
            drafted.append(state)
        return torch.stack(drafted, 2), selection.indexer_loss()

    def token_loss(self, states: Tensor, targets: Tensor, wanted: Tensor) -> Tensor:
        """The mean cross-entropy of the wanted rows. Few others reach the output head."""
        count = -(-int(wanted.sum()) // _ROW_STEP) * _ROW_STEP
        rows = wanted.flatten().argsort(descending=True, stable=True)[:count]
        logits = self.lm_head(states.flatten(0, -2).index_select(0, rows))
        labels = targets.where(wanted, _IGNORED).flatten()[rows]
        return F.cross_entropy(logits.float(), labels, ignore_index=_IGNORED)

    def losses(self, batch: Batch, indexing: Indexing, draft_depth: int) -> dict[str, Tensor]:
        tokens, generated = batch.tokens, batch.generated
        states, indexer_loss = self(tokens, indexing)
        answer_loss = self.token_loss(states, tokens.roll(-1, 1), generated.roll(-1, 1))
        losses = dict(answer=answer_loss, indexer=indexer_loss)
        if draft_depth:
            # A sample of the rows whose next two tokens are the model's own.
            eligible = generated.roll(-1, 1) & generated.roll(-2, 1)
            starts = (eligible + torch.rand(eligible.shape)).topk(tokens.shape[1] // 4).indices
            drafted, draft_indexer_loss = self.draft(tokens, states, starts, draft_depth, indexing)

            def ahead(values: Tensor) -> Tensor:
                windows = F.pad(values, (0, draft_depth + 1))[:, 1:].unfold(1, draft_depth + 1, 1)
                return windows.take_along_dim(starts.unsqueeze(-1), 1)

            wanted = ahead(generated).cummin(-1).values[..., 1:]
            losses["draft"] = self.token_loss(drafted, ahead(tokens)[..., 1:], wanted)
            losses["draft indexer"] = draft_indexer_loss
        return losses
