"""The schedule and the training loop. A round is one pool of fresh conversations."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import mean

import torch
from tokenizers import Tokenizer

from .batches import Batch, draw_batches
from .model import Indexing, Model
from .muon import Muon
from .tasks import EARLY_MIX, LATE_MIX, Mix


@dataclass(frozen=True)
class Phase:
    rounds: int
    indexing: Indexing
    draft_depth: int
    mix: Mix


_PHASES = [
    Phase(34, Indexing.OFF, draft_depth=0, mix=EARLY_MIX),
    Phase(7, Indexing.LEARNING, draft_depth=3, mix=LATE_MIX),
    Phase(29, Indexing.SPARSE, draft_depth=5, mix=LATE_MIX),
]
_SCHEDULE = [phase for phase in _PHASES for _ in range(phase.rounds)]
_CHATS_PER_ROUND = 2000
_WARM_UP_ROUNDS = 0.5
_COOL_DOWN_ROUNDS = 32
_LOSS_WEIGHTS = {"answer": 1, "draft": 0.5, "indexer": 0.05, "draft indexer": 0.05}


def _rate_factor(rounds_done: float) -> float:
    rising = (rounds_done + 0.01) / _WARM_UP_ROUNDS
    falling = (len(_SCHEDULE) - rounds_done) / _COOL_DOWN_ROUNDS
    return min(rising, 1, falling)


class Trainer:
    def __init__(self, tokenizer: Tokenizer, seed: int) -> None:
        torch.manual_seed(seed)
        self.tokenizer = tokenizer
        self.seed = seed
        self.model = Model()
        self.rounds_done = 0
        self.cpu_seconds = 0.0

        matrices, embeddings, others = [], [], []
        for name, parameter in self.model.named_parameters():
            if name.startswith("embed_tokens"):
                embeddings.append(parameter)
            elif parameter.ndim < 2 or any(s in name for s in ("lm_head", "gate.", "weights_proj")):
                others.append(parameter)
            else:
                matrices.append(parameter)
        groups = [dict(params=embeddings, lr=0.03), dict(params=others, lr=0.002)]
        adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.optimizers = [Muon(matrices, rate=0.008), adam]
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["peak_lr"] = group["lr"]

    def train(self, state_file: Path) -> None:
        """Goes on from the state file if there is one, and rewrites it after each round."""
        if state_file.exists():
            self._load(state_file)
        while self.rounds_done < len(_SCHEDULE):
            start = time.process_time()
            losses = self._run_round(_SCHEDULE[self.rounds_done])
            self.rounds_done += 1
            self.cpu_seconds += time.process_time() - start
            self._save(state_file)

            figures = ", ".join(f"{name} {mean(values):.4f}" for name, values in losses.items())
            progress = f"round {self.rounds_done}/{len(_SCHEDULE)}"
            print(f"{progress}, {self.cpu_seconds:.0f} CPU seconds: {figures}", flush=True)

    def _run_round(self, phase: Phase) -> dict[str, list[float]]:
        rng = Random(f"{self.seed}/{self.rounds_done}")
        torch.manual_seed(rng.getrandbits(32))
        batches = draw_batches(rng, self.tokenizer, _CHATS_PER_ROUND, phase.mix)
        history = defaultdict(list)
        for i, batch in enumerate(batches):
            factor = _rate_factor(self.rounds_done + i / len(batches))
            # Drafting costs as much as the rest of a step, so every other step does without.
            depth = phase.draft_depth if i % 2 else 0
            for name, loss in self._step(batch, phase.indexing, depth, factor).items():
                history[name].append(loss)
        return history

    def _step(
        self, batch: Batch, indexing: Indexing, depth: int, factor: float
    ) -> dict[str, float]:
        losses = self.model.losses(batch, indexing, depth)
        total = sum(_LOSS_WEIGHTS[name] * loss for name, loss in losses.items())
        torch.autograd.backward(total)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1, error_if_nonfinite=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * factor
            optimizer.step()
            optimizer.zero_grad()
        return {name: loss.item() for name, loss in losses.items()}

    def _save(self, path: Path) -> None:
        state = dict(
            seed=self.seed,
            rounds_done=self.rounds_done,
            cpu_seconds=self.cpu_seconds,
            model=self.model.state_dict(),
            optimizers=[optimizer.state_dict() for optimizer in self.optimizers],
        )
        partial = path.with_name(f"{path.name}.partial")
        torch.save(dict(version=1) | state, partial)
        partial.replace(path)

    def _load(self, path: Path) -> None:
        state = torch.load(path)
        if (state.get("version"), state.get("seed")) != (1, self.seed):
            raise SystemExit(f"{path} comes from another seed or version; name another --state")
        self.rounds_done, self.cpu_seconds = state["rounds_done"], state["cpu_seconds"]
        self.model.load_state_dict(state["model"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
