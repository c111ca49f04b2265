"""The loads of the table's rows, and the clients who send them."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from ..soak import loads
from ..soak.cases import Case
from ..soak.wire import ERROR_BYTES, connect, post
from .bystander import CASES

KEY = "the-heavy-tenant-key"
PAUSE_SECONDS = 0.01
LARGEST_BODY_BYTES = 33_000_000

Request = Callable[[random.Random], bytes]


@dataclass(frozen=True)
class Load:
    name: str
    request: Request
    clients: int = 1
    leaves_after: float | None = None  # seconds
    has_keys: bool = True

    def tenfold(self) -> "Load":
        return replace(self, name=f"{self.name}, ten times at once", clients=10 * self.clients)


def _sent(make: Callable[..., Case], *size: int) -> Request:
    def request(rng: random.Random) -> bytes:
        case = make(rng, *size)
        return post(case.path, case.body, KEY)

    return request


_padded = partial(loads.with_small_values, CASES[0], KEY)

STREAMS = Load("3 `/generate` streams that leave", _sent(loads.scored_stream), 3, leaves_after=3)
USUAL = [
    Load("150 recursive arrays", _sent(loads.nested_arrays)),
    Load("1,200 patterns", _sent(loads.many_patterns)),
    Load("10 echoed prompts", _sent(loads.echoed_prompts)),
    STREAMS,
    Load("256 prompts with `n:16`", _sent(loads.many_choices)),
    Load("16 long answers to a long prompt", _sent(loads.deep_choices)),
    Load("15 MB of small values", _padded),
    Load("A prompt of 4,000 tokens", _sent(loads.long_prompt)),
    Load("A prompt of 4,000 tokens, without keys", _sent(loads.long_prompt), has_keys=False),
]
# The other loads are at a limit already, as is the last of these.
LARGER = [
    Load("1,500 recursive arrays", _sent(loads.nested_arrays, 1500)),
    Load("12,000 patterns", _sent(loads.many_patterns, 12_000)),
    Load("100 echoed prompts", _sent(loads.echoed_prompts, 100)),
    replace(STREAMS, name=f"{STREAMS.name}, with `n:10`", request=_sent(loads.scored_stream, 10)),
    Load("33 MB of small values", partial(_padded, size=LARGEST_BODY_BYTES)),
]
LOADS = [*USUAL, *(load.tenfold() for load in USUAL), *LARGER]


@dataclass
class Clients:
    load: Load
    port: int
    outcomes: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    @contextlib.asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        """Each sends a new request as soon as its last has ended. At the end they all leave."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._run(number)) for number in range(self.load.clients)]
            yield
            for task in tasks:
                task.cancel()

    async def _run(self, number: int) -> None:
        for turn in itertools.count():
            request = self.load.request(random.Random(f"{number} {turn}"))
            outcome = "left"
            try:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self.load.leaves_after):
                        outcome = await self._ask(request)
            finally:
                self.outcomes[outcome] += 1
            await asyncio.sleep(PAUSE_SECONDS)

    async def _ask(self, request: bytes) -> str:
        try:
            async with connect(self.port) as connection:
                connection.writer.write(request)
                answer = await connection.answer(keep=ERROR_BYTES)
        except (ConnectionError, EOFError):
            return "closed"

        if not loads.is_proper(answer):
            self.faults.append(f"got {answer.status}: {answer.error}")
        if not answer.error:
            return str(answer.status)
        kind = "error event" if answer.status == 200 else answer.status
        message = answer.error.partition('"message":"')[2].partition('",')[0]
        return f"{kind} `{loads.flag_named(answer) or message[:80]}`"
