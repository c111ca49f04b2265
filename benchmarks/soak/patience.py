"""Time limits that a busy machine does not break."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from ..process import seconds_without_a_core


@dataclass
class Patience:
    """Its limits leave out the time for which the server waited for a core."""

    pid: int
    limits: set[asyncio.Timeout] = field(default_factory=set)

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(seconds) as limit:
            self.limits.add(limit)
            try:
                yield
            finally:
                self.limits.remove(limit)

    async def keep_time(self) -> None:
        before = seconds_without_a_core(self.pid)
        while True:
            await asyncio.sleep(1)
            now = seconds_without_a_core(self.pid)
            lost = max((now[thread] - before.get(thread, 0) for thread in now), default=0)
            before = now
            for limit in self.limits:
                if not limit.expired() and (when := limit.when()):
                    limit.reschedule(when + min(lost, 1))
