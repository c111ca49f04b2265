"""A model as transformers runs it."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .files import Json, Weights, text_part
from .heads import load_head
from .loading import decoder_of, load_model


class _TopKGaps(TorchFunctionMode):  # type: ignore[misc]  # torch is untyped to the linter
    """For each token, its narrowest top-k choice, in standard deviations of the scores."""

    def __init__(self, config: Any, tokens: int) -> None:
        self.gaps = torch.full((tokens,), math.inf)
        # A choice is recognised by the rank of its scores and by its k.
        self.watched = {
            (3, getattr(config, "index_topk", 0) // getattr(config, "index_kpool", 1)),
            (2, getattr(config, "num_experts_per_tok", 0)),
            (2, getattr(config, "topk_group", 0)),
        }

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Json | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.topk, Tensor.topk):
            scores, k = args[0], kwargs.get("k") or args[1]
            if (scores.ndim, k) in self.watched and scores.shape[-1] > k:
                self._record(scores.reshape(-1, scores.shape[-1]).float(), k)
        return func(*args, **kwargs)

    def _record(self, scores: Tensor, k: int) -> None:
        rows = scores.masked_fill(scores < -1e30, math.nan)
        spread = (rows - rows.nanmean(-1, keepdim=True)).square().nanmean(-1).sqrt()
        top = rows.nan_to_num(-math.inf).topk(k + 1).values
        gap = (top[:, k - 1] - top[:, k]) / spread.clamp(min=1e-9)
        self.gaps = torch.minimum(self.gaps, gap.nan_to_num(math.inf, math.inf))


class Pass(NamedTuple):
    """The results of a run, one row a token."""

    hidden: Tensor  # after the final norm
    gaps: Tensor
    handed_on: Tensor  # to the next draft step


class Reference:
    """A run takes one list of ids, or a batch as a tensor, and any inputs of transformers."""

    def __init__(self, config: Json, weights: Weights, dtype: torch.dtype = torch.float32) -> None:
        self.model = load_model(config, weights, dtype)
        self.decoder = decoder_of(self.model)
        self.config = self.decoder.config
        self.makes_choices = "num_experts_per_tok" in text_part(config)
        self.head = load_head(text_part(config), weights, self.decoder)

    def run(self, ids: list[int] | Tensor, **inputs: Any) -> Pass:
        batch = torch.atleast_2d(torch.as_tensor(ids))
        return self._watch(self.decoder, batch.numel(), input_ids=batch, **inputs)

    def run_draft(self, ids: list[int] | Tensor, previous: Tensor, **inputs: Any) -> Pass:
        """The MTP layer over tokens, each paired with the state of the position before it."""
        assert self.head
        batch = torch.atleast_2d(torch.as_tensor(ids))
        embedded = self.decoder.embed_tokens(batch)
        joined = self.head.join(embedded, previous.unflatten(0, batch.shape))
        # The model spreads its input over the streams, so the layer is given its own directly.
        layer = self.head.model.layers[0]
        with layer.register_forward_pre_hook(lambda _layer, given: (joined, *given[1:])):
            return self._watch(self.head.model, batch.numel(), inputs_embeds=embedded, **inputs)

    def logprobs(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.model.lm_head(hidden)
        divisor: float = getattr(self.config, "logits_scaling", 1)
        return (logits.float() / divisor).log_softmax(-1)

    def _watch(self, model: Any, tokens: int, **inputs: Any) -> Pass:
        streams: list[Tensor] = []
        watch = _TopKGaps(self.config, tokens)
        with watch, ExitStack() as hooks:
            if self.head and self.head.takes_streams:
                keep = model.hc_head.register_forward_pre_hook(lambda _, x: streams.append(x[0]))
                hooks.enter_context(keep)
            hidden = model(use_cache="cache" in inputs, **inputs).last_hidden_state
        handed_on = streams[0] if streams else hidden
        return Pass(hidden.flatten(0, 1), watch.gaps, handed_on.flatten(0, 1))
