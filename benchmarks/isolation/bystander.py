"""The client who must not be hurt. It has a process of its own, so no other client delays it."""

import asyncio
import itertools
import random
import time
from dataclasses import dataclass, field

from ..soak.cases import COMPLETIONS, SUM, Case, said
from ..soak.wire import Answer, ask, get, post

PAUSE_SECONDS = 0.02
GIVE_UP_SECONDS = 10

SHORT = dict(prompt="Mia has", max_tokens=16, temperature=0, logprobs=0)
CASES = [
    Case(COMPLETIONS, dict(SHORT, stream=stream) | more)
    for stream in (False, True)
    for more in (dict(ignore_eos=True), dict(json_schema=SUM))
]

Said = dict[str, str]


@dataclass
class Waits:
    seconds: list[float] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    async def ask(self, port: int, request: bytes) -> Answer | None:
        """The answer, if its status is 200."""
        await asyncio.sleep(PAUSE_SECONDS)
        start = time.monotonic()
        try:
            answer = await asyncio.wait_for(ask(port, request), GIVE_UP_SECONDS)
        except (OSError, EOFError) as error:
            self.faults.append(f"got no answer: {type(error).__name__}")
            return None
        finally:
            self.seconds.append(time.monotonic() - start)

        if answer.status != 200:
            self.faults.append(f"got {answer.status}: {answer.error}")
            return None
        return answer


async def quiet_answers(port: int, key: str) -> list[Said]:
    answers = []
    for case in CASES:
        answer = await ask(port, post(case.path, case.body, key))
        if answer.status != 200 or not said(case, answer.body):
            raise SystemExit(f"The quiet run of {case} failed: {answer.body[:500]!r}")
        answers.append(said(case, answer.body))
    return answers


def watch(port: int, key: str, quiet: list[Said], seconds: float) -> tuple[Waits, Waits]:
    """Sends short requests one after another, and beside them probes of /livez."""
    end = time.monotonic() + seconds
    short, livez = Waits(), Waits()

    async def converse() -> None:
        rng = random.Random(0)
        for case, expected in itertools.cycle(zip(CASES, quiet, strict=True)):
            answer = await short.ask(port, post(case.path, case.varied(rng), key))
            if answer and (loud := said(case, answer.body)) != expected:
                short.faults.append(f"got another answer: {answer.error or loud}")
            if time.monotonic() > end:
                return

    async def probe() -> None:
        while time.monotonic() < end:
            await livez.ask(port, get("/livez"))

    async def both() -> None:
        await asyncio.gather(converse(), probe())

    asyncio.run(both())
    return short, livez
