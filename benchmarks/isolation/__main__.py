"""What one tenant's heavy requests cost another.

python3 -m benchmarks.isolation

Each row has a server of its own, with the tiny model, one thread and default limits. It fails if
a short request or /livez is slow, refused or answered differently, if the server grows too large or
stops late, or on any 5xx. Other flags go to the server.
"""

import argparse
import asyncio
import contextlib
import os
import re
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

from ..process import cap_memory, cpu_seconds, peak_mb
from ..servers import HALFBYTE, Server, halfbyte
from ..soak.cases import MODEL
from ..soak.loads import MOST_RSS_MB
from .bystander import GIVE_UP_SECONDS, Waits, quiet_answers, watch
from .heavy import KEY, LOADS, STREAMS, Clients, Load

BYSTANDER_KEY = "the-other-tenant-key"
MOST_SHORT_SECONDS = 1.5
MOST_LIVEZ_SECONDS = 0.5
SHUTDOWN_SECONDS = 1
MOST_STOP_SECONDS = SHUTDOWN_SECONDS + MOST_SHORT_SECONDS
POLL_SECONDS = 0.02
STOP = f"SIGTERM beside {STREAMS.name}"
COLUMNS = [
    *("Load", "Worst short request, s", "Worst `/livez`, s", "Peak RSS, MB"),
    *("The heavy requests", "CPU in the second after they left, s"),
]


@contextlib.contextmanager
def serving(load: Load, options: argparse.Namespace, *flags: object) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile("w") as keys:
        print(KEY, BYSTANDER_KEY, sep="\n", file=keys, flush=True)
        if load.has_keys:
            flags += ("--api-key-file", keys.name)
        flags += ("--threads", 1, *options.more_flags)
        with halfbyte(MODEL, *flags, program=options.program) as server:
            cap_memory(server.pid, options.memory_cap_mb)
            yield server


def ending(server: Server) -> os.waitid_result | None:
    return os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)


def seconds_cell(seconds: float) -> str:
    return f"{seconds:.2f}" if seconds < GIVE_UP_SECONDS else f"over {GIVE_UP_SECONDS}"


def judge(who: str, waits: Waits, most_seconds: float) -> list[str]:
    faults = [f"{who} {fault}" for fault in waits.faults]
    if max(waits.seconds) >= most_seconds:
        faults.append(f"{who} took {seconds_cell(max(waits.seconds))} s")
    return faults


async def measure(load: Load, server: Server, seconds: float, apart: Executor) -> list[str]:
    """Prints the load's row, and returns its faults."""
    quiet = await quiet_answers(server.port, BYSTANDER_KEY)
    heavy = Clients(load, server.port)
    peak = 0.0

    async def note_peak() -> None:
        """As it goes, since a process that has ended has none."""
        nonlocal peak
        with contextlib.suppress(SystemExit):
            while True:
                peak = peak_mb(server.pid)
                await asyncio.sleep(POLL_SECONDS)

    noting = asyncio.create_task(note_peak())
    watching = apart.submit(watch, server.port, BYSTANDER_KEY, quiet, seconds)
    async with heavy.sending():
        short, livez = await asyncio.wrap_future(watching)

    cpu_before = cpu_seconds(server.pid)
    await asyncio.sleep(1)
    wasted = f"{cpu_seconds(server.pid) - cpu_before:.2f}"
    noting.cancel()

    faults = judge("A short request", short, MOST_SHORT_SECONDS)
    faults += judge("/livez", livez, MOST_LIVEZ_SECONDS)
    faults += [f"A heavy request {fault}" for fault in heavy.faults]
    if peak >= MOST_RSS_MB:
        faults.append(f"The peak RSS was {peak:,.0f} MB")
    if ending(server):
        faults.append("The server ended")
        wasted = "the server ended"

    worst = [seconds_cell(max(waits.seconds)) for waits in (short, livez)]
    outcomes = "; ".join(f"{count} × {name}" for name, count in heavy.outcomes.most_common())
    print("|", " | ".join([load.name, *worst, f"{peak:,.0f}", outcomes, wasted]), "|", flush=True)
    return faults


async def measure_stop(server: Server, seconds: float) -> list[str]:
    async with Clients(STREAMS, server.port).sending():
        await asyncio.sleep(seconds)
        os.kill(server.pid, signal.SIGTERM)
        start = time.monotonic()
        while not (ended := ending(server)) and time.monotonic() < start + GIVE_UP_SECONDS:
            await asyncio.sleep(POLL_SECONDS)
        took = time.monotonic() - start

    print(f"\n{STOP}, with `--shutdown-timeout {SHUTDOWN_SECONDS}`: {seconds_cell(took)} s.")
    if ended and ended.si_status != 0:
        return [f"The server ended with status or signal {ended.si_status}"]
    return [f"Stopping took {seconds_cell(took)} s"] if took >= MOST_STOP_SECONDS else []


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--program", type=Path, default=HALFBYTE)
    parser.add_argument("--only", default="", help="a regex for the names of the rows to run")
    parser.add_argument("--seconds", type=float, default=30, help="for which each load is sent")
    parser.add_argument("--memory-cap-mb", type=int, default=2000, help="beyond that of start-up")
    options, more_flags = parser.parse_known_args()
    options.more_flags = more_flags
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    if not any(re.search(options.only, name) for name in [STOP, *(load.name for load in LOADS)]):
        parser.error(f"no row's name matches {options.only}")
    return options


def main() -> None:
    options = parse_options()
    faults: dict[str, list[str]] = {}

    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    with ProcessPoolExecutor(1) as apart:
        apart.submit(int).result()  # forks now, while there is no socket to inherit
        for load in (each for each in LOADS if re.search(options.only, each.name)):
            with serving(load, options) as server:
                faults[load.name] = asyncio.run(measure(load, server, options.seconds, apart))

    if re.search(options.only, STOP):
        with serving(STREAMS, options, "--shutdown-timeout", SHUTDOWN_SECONDS) as server:
            faults[STOP] = asyncio.run(measure_stop(server, options.seconds))

    for name, found in faults.items():
        for fault, count in Counter(found).most_common(5):
            print(f"FAILED {count} times: {name}: {fault:.500}")
    raise SystemExit(1 if any(faults.values()) else 0)


if __name__ == "__main__":
    main()
