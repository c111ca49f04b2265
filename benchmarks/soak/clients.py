"""Clients, good and bad, and what they find."""

import asyncio
import contextlib
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from .cases import Case, bad_requests, flood, said
from .patience import Patience
from .wire import Answer, Connection, ask, connect, get, post

TENANT_KEYS = ["first-tenant", "second-tenant"]
HEAVY_KEY = "heavy-tenant"
MODEST_KEY = "modest-tenant"
ADMIN_KEY = "admin"
STALL_SECONDS = 2  # the server's timeouts
PATIENCE_SECONDS = 180
LONGEST_PAUSE_SECONDS = 3
MODEST_PAUSE_SECONDS = 0.1
SECONDS_BETWEEN_BURSTS = 10
FAULTS_SHOWN = 5  # of each kind

SAME = "Answers, each the same as its quiet run"
SERVED = "Answers to a tenant under its share, who was never refused"
SHED = "Refused with 429 and Retry-After"
LEFT = "Clients that left early"
REFUSED = "Bad requests, each refused with its status"
DROPPED = "Stalled readers that were dropped"
TIMED_OUT = "Half-sent bodies that got 408"
PROBED = "Probes answered with 200"
FLUSHED = "Flushes of the cache"
OUTCOMES = [SAME, SERVED, SHED, LEFT, REFUSED, DROPPED, TIMED_OUT, PROBED, FLUSHED]

Act = Callable[[Connection, str, random.Random], Awaitable[None]]


@dataclass
class Crowd:
    port: int
    patience: Patience
    cases: list[Case]
    flood: Case = field(default_factory=flood)
    quiet: dict[Case, dict[str, str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    faults: Counter[str] = field(default_factory=Counter)  # by kind
    over: asyncio.Event = field(default_factory=asyncio.Event)

    def fault(self, text: str) -> None:
        """Its kind is what stands before the colon."""
        kind = text.partition(":")[0]
        self.faults[kind] += 1
        if self.faults[kind] <= FAULTS_SHOWN:
            print(f"{time.strftime('%X')} FAULT {text:.1500}", flush=True)

    async def ask_quietly(self, case: Case) -> Answer:
        """On an empty cache."""
        async with self.patience.limit(PATIENCE_SECONDS):
            await ask(self.port, get("/flush_cache", ADMIN_KEY))
            return await ask(self.port, post(case.path, case.body, TENANT_KEYS[0]))

    async def learn_quiet_answers(self) -> None:
        for case in [*self.cases, self.flood]:
            answer = await self.ask_quietly(case)
            if answer.status != 200 or not said(case, answer.body):
                raise SystemExit(f"The quiet run of {case} failed: {answer.body[:500]!r}")
            self.quiet[case] = said(case, answer.body)

    async def run_client(self, seed: int) -> None:
        rng = random.Random(seed)
        key = TENANT_KEYS[seed % len(TENANT_KEYS)]
        weights = {
            self._converse: 600,
            self._leave: 200,
            self._err: 150,
            self._probe: 30,
            self._send_half: 10,
            self._stall: 6,
            self._flush: 2,
        }
        while not self.over.is_set():
            await asyncio.sleep(rng.uniform(0, LONGEST_PAUSE_SECONDS))
            act = rng.choices(list(weights), list(weights.values()))[0]
            await self.perform(act, key, rng)

    async def run_bursts(self, size: int) -> None:
        """Many requests at once. Clients that pause would never fill a fast server's queue."""
        rng = random.Random("bursts")
        while not self.over.is_set():
            keys = rng.choices(TENANT_KEYS, k=size)
            await asyncio.gather(*(self.perform(self._converse, key, rng) for key in keys))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.over.wait(), SECONDS_BETWEEN_BURSTS)

    async def run_modest_tenant(self) -> None:
        """With one request at a time it is under its share, however full the queue is."""
        rng = random.Random("modest")
        while not self.over.is_set():
            await self.perform(self._insist, MODEST_KEY, rng)
            await asyncio.sleep(MODEST_PAUSE_SECONDS)

    async def perform(self, act: Act, key: str, rng: random.Random) -> None:
        try:
            async with (
                self.patience.limit(PATIENCE_SECONDS),
                connect(self.port, small_window=act == self._stall) as connection,
            ):
                await act(connection, key, rng)
        except (OSError, EOFError) as error:
            self.fault(f"No answer: {act.__name__}: {error!r:.200}")

    def _expect(self, answer: Answer, status: int, outcome: str) -> None:
        if (
            answer.status == 429
            and "Retry-After: " in answer.head
            and outcome not in (PROBED, SERVED)
        ):
            self.counts[SHED] += 1
        elif answer.status == status:
            self.counts[outcome] += 1
        else:
            self.fault(f'Status {answer.status} among "{outcome}": {answer.body[:300]!r}')

    def compare(self, case: Case, answer: Answer, outcome: str = SAME) -> None:
        if answer.status == 200 and (loud := said(case, answer.body)) != self.quiet[case]:
            found = f"{answer.error or loud!s:.500} is not {self.quiet[case]!s:.500}"
            self.fault(f"An answer differs: {case!s:.400}: {found}")
        else:
            self._expect(answer, 200, outcome)

    async def _converse(self, connection: Connection, key: str, rng: random.Random) -> None:
        for case in rng.choices(self.cases, k=rng.randint(1, 2)):
            answer = await connection.ask(post(case.path, case.varied(rng), key))
            self.compare(case, answer)
            if answer.status != 200:
                return

    async def _insist(self, connection: Connection, key: str, rng: random.Random) -> None:
        case = rng.choice(self.cases)
        self.compare(case, await connection.ask(post(case.path, case.varied(rng), key)), SERVED)

    async def _leave(self, connection: Connection, key: str, rng: random.Random) -> None:
        """While its request is read, compiled or queued, or else as it is answered."""
        case = rng.choice(self.cases)
        connection.writer.write(post(case.path, case.varied(rng), key))
        if rng.random() < 0.5:
            await asyncio.sleep(rng.choice([0, 0.002, 0.1, 1]))
        else:
            start = await connection.reader.readuntil(b"}")
            if start.startswith(b"HTTP/1.1 5"):
                self.fault(f"Status 5xx: {start!r:.300}")
        self.counts[LEFT] += 1

    async def _err(self, connection: Connection, key: str, rng: random.Random) -> None:
        request, status = rng.choice(bad_requests(key))
        self._expect(await connection.ask(request), status, REFUSED)

    async def _probe(self, connection: Connection, key: str, rng: random.Random) -> None:
        path = rng.choice(["/health", "/health_generate", "/livez", "/metrics"])
        self._expect(await connection.ask(get(path, key)), 200, PROBED)

    async def _send_half(self, connection: Connection, key: str, rng: random.Random) -> None:
        request = post("/tokenize", b" " * 200_000, key)
        self._expect(await connection.ask(request[: -rng.randint(1, 200_000)]), 408, TIMED_OUT)

    async def _stall(self, connection: Connection, key: str, rng: random.Random) -> None:
        """Reads nothing for a while. If the server bears with it, the answer must be whole."""
        case = rng.choice([self.flood, rng.choice(self.cases)])
        connection.writer.write(post(case.path, case.body, key))
        await asyncio.sleep(rng.uniform(1, 15) * STALL_SECONDS)
        try:
            self.compare(case, await connection.answer())
        except (EOFError, ConnectionError):
            if case is not self.flood:
                raise
            self.counts[DROPPED] += 1

    async def _flush(self, connection: Connection, _key: str, _rng: random.Random) -> None:
        self._expect(await connection.ask(get("/flush_cache", ADMIN_KEY)), 200, FLUSHED)
