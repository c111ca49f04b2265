"""Clients who send the heavy loads, in spells."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from . import loads
from .cases import Case, said
from .clients import HEAVY_KEY, STALL_SECONDS, TENANT_KEYS, Crowd
from .wire import ERROR_BYTES, Answer, Connection, post

KEYS = [HEAVY_KEY, HEAVY_KEY, HEAVY_KEY, TENANT_KEYS[0], TENANT_KEYS[0]]  # one for each client
VARIANTS = 2
LONGEST_PAUSE_SECONDS = 1

SAME = "Heavy answers, each the same as its quiet run"
REFUSED = "Heavy requests refused, or ended at a limit"
LEFT = "Heavy clients that left early"
OUTCOMES = [SAME, REFUSED, LEFT]


def make_awaited(cache_tokens: int, rng: random.Random) -> list[Case]:
    """Their answers are small enough to compare without holding up the other clients."""
    return [
        case
        for _ in range(VARIANTS)
        for case in (
            loads.nested_arrays(rng),
            loads.many_patterns(rng, tokens=16),
            loads.echoed_prompts(rng, 2, cache_tokens // 16),
            loads.many_choices(rng, 2),
            loads.long_prompt(rng, cache_tokens // 2),
            loads.long_prompt(rng, cache_tokens - 16),
        )
    ]


def make_abandoned(cache_tokens: int, rng: random.Random) -> Case:
    tokens = cache_tokens - 48
    makers: list[Callable[[], Case]] = [
        lambda: loads.nested_arrays(rng),
        lambda: loads.many_patterns(rng, tokens=tokens),
        lambda: loads.echoed_prompts(rng, tokens=tokens),
        lambda: loads.scored_stream(rng, tokens=tokens),
        lambda: loads.many_choices(rng),
        lambda: loads.long_prompt(rng, tokens),
    ]
    return rng.choice(makers)()


@dataclass
class Heavies:
    crowd: Crowd
    cache_tokens: int
    rng: random.Random = field(default_factory=lambda: random.Random("heavy"))
    awaited: list[Case] = field(default_factory=list)

    async def learn_quiet_answers(self) -> None:
        """One that outruns a limit even now has none."""
        self.awaited = make_awaited(self.cache_tokens, self.rng)
        for case in self.awaited:
            answer = await self.crowd.ask_quietly(case)
            if not loads.is_proper(answer):
                raise SystemExit(f"A heavy quiet run got {answer.status}: {answer.error}")
            if not answer.error:
                self.crowd.quiet[case] = said(case, answer.body)

    async def run_spell(self, seconds: float) -> None:
        """Returns when all have had their last answer, or have left."""
        end = time.monotonic() + seconds

        async def run_client(key: str) -> None:
            while time.monotonic() < end:
                act = self.rng.choices([self._await, self._abandon, self._pad], [3, 3, 1])[0]
                await self.crowd.perform(act, key, self.rng)
                await asyncio.sleep(self.rng.uniform(0, LONGEST_PAUSE_SECONDS))

        await asyncio.gather(*map(run_client, KEYS))

    def _check(self, case: Case, answer: Answer) -> None:
        if not loads.is_proper(answer):
            self.crowd.fault(f"A heavy request got {answer.status}: {answer.error}")
        elif answer.error:
            self.crowd.counts[REFUSED] += 1
        elif case in self.crowd.quiet:
            self.crowd.compare(case, answer, SAME)

    async def _await(self, connection: Connection, key: str, rng: random.Random) -> None:
        case = rng.choice(self.awaited)
        self._check(case, await connection.ask(post(case.path, case.varied(rng), key)))

    async def _abandon(self, connection: Connection, key: str, rng: random.Random) -> None:
        case = make_abandoned(self.cache_tokens, rng)
        connection.writer.write(post(case.path, case.body, key))
        try:
            async with asyncio.timeout(rng.choice([0.01, 0.1, 1, 3])):
                self._check(case, await connection.answer(keep=ERROR_BYTES))
        except TimeoutError:
            self.crowd.counts[LEFT] += 1
        except (EOFError, ConnectionError):
            if case.path != "/generate":  # which may outrun its reader, and is then dropped
                raise

    async def _pad(self, connection: Connection, key: str, rng: random.Random) -> None:
        case = rng.choice(self.crowd.cases)
        start = time.monotonic()
        answer = await connection.ask(loads.with_small_values(case, key, rng))
        sent_too_slowly = answer.status == 408 and time.monotonic() - start >= STALL_SECONDS
        if not sent_too_slowly:
            self._check(case, answer)
