"""Loads a server of its own with good, bad and heavy clients, and fails if it does not hold up.

python3 -m benchmarks.soak

It fails on any 5xx or missing answer, an answer that differs from its quiet run, a refusal of a
tenant under its share, a page or a descriptor that is not given back, resident memory that grows or
peaks too high, or a kind of strain that never arose. Other flags go to the server.
A run of a minute or two may fail on growth, because the caches are still filling.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from ..process import cap_memory, cpu_seconds, descriptors, memory_mib, peak_mb
from ..servers import HALFBYTE, halfbyte
from . import heavy
from .cases import MODEL, make_cases
from .clients import (
    ADMIN_KEY,
    HEAVY_KEY,
    MODEST_KEY,
    OUTCOMES,
    PATIENCE_SECONDS,
    STALL_SECONDS,
    TENANT_KEYS,
    Crowd,
)
from .loads import MOST_RSS_MB
from .patience import Patience
from .wire import ask, get, post

CASES = 200
CACHE_TOKENS = 2048
SEATS = 32
QUEUE = 96
MOST_GROWTH = 0.05  # of the median RSS, from the second quarter of the run to the last
SETTLE_SECONDS = 30
ROUND_SECONDS = 60
SAMPLES_A_ROUND = 15
FLAGS = (
    *("--max-total-tokens", CACHE_TOKENS, "--context-length", CACHE_TOKENS),
    *("--threads", 1, "--chunked-prefill-size", 128),
    *("--max-running-requests", SEATS, "--max-queued-requests", QUEUE),
    *("--speculative-num-steps", 3, "--grammar-cache-bytes", 4 << 20),
    *("--stall-timeout", STALL_SECONDS, "--body-timeout", STALL_SECONDS),
    *("--admin-api-key", ADMIN_KEY),
)

Figures = dict[str, str]


async def read_metrics(port: int) -> Counter[str]:
    """Each name's series, added up."""
    totals: Counter[str] = Counter()
    for line in (await ask(port, get("/metrics", ADMIN_KEY))).body.decode().splitlines():
        if line.startswith("sglang:"):
            totals[line[len("sglang:") : line.index("{")]] += int(float(line.split()[-1]))
    return totals


async def run_round(heavies: heavy.Heavies, pid: int, seconds: float) -> list[float]:
    """Heavy clients join the others for the first half. Returns the RSS over the last quarter.

    By then the server has had time to give their memory back, so only what it keeps shows.
    """
    await heavies.run_spell(seconds / 2)
    await asyncio.sleep(seconds / 4)
    resident = []
    for _ in range(SAMPLES_A_ROUND):
        await asyncio.sleep(seconds / 4 / SAMPLES_A_ROUND)
        resident.append(memory_mib(pid, "VmRSS"))
    return resident


async def report_progress(crowd: Crowd, pid: int) -> None:
    for minute in itertools.count(1):
        await asyncio.sleep(60)
        progress = f"{crowd.counts.total()} outcomes, {crowd.faults.total()} faults"
        memory = f"RSS {memory_mib(pid, 'VmRSS'):.1f} MiB, peak {peak_mb(pid):.0f} MB"
        print(f"Minute {minute}: {progress}, {memory}", flush=True)


async def strain(heavies: heavy.Heavies, pid: int, clients: int, seconds: float) -> list[float]:
    """Returns the server's RSS between the heavy spells, of which there are at least four."""
    crowd = heavies.crowd
    end = time.monotonic() + seconds
    resident: list[float] = []
    async with asyncio.TaskGroup() as group:
        for seed in range(clients):
            group.create_task(crowd.run_client(seed))
        group.create_task(crowd.run_bursts(2 * (SEATS + QUEUE)))
        group.create_task(crowd.run_modest_tenant())
        reporting = group.create_task(report_progress(crowd, pid))

        while time.monotonic() < end or len(resident) < 4 * SAMPLES_A_ROUND:
            resident += await run_round(heavies, pid, min(ROUND_SECONDS, seconds / 4))
        crowd.over.set()
        reporting.cancel()
    return resident


def check_memory(crowd: Crowd, resident: list[float], peak: float) -> Figures:
    size = len(resident) // 4
    quarters = [statistics.median(resident[i * size : (i + 1) * size]) for i in range(4)]
    if quarters[3] > quarters[1] * (1 + MOST_GROWTH):
        crowd.fault(f"RSS grows: from {quarters[1]:.1f} to {quarters[3]:.1f} MiB")
    if peak > MOST_RSS_MB:
        crowd.fault(f"RSS peaks too high: {peak:.0f} MB")
    return {
        "Median RSS of each quarter, MiB": ", ".join(f"{mib:.1f}" for mib in quarters),
        "Peak RSS, MB": f"{peak:.0f}",
    }


async def check_all_returned(crowd: Crowd, pid: int, idle_descriptors: int) -> Figures:
    async def still_held() -> dict[str, int]:
        await asyncio.sleep(1)
        held = {"descriptors": max(0, descriptors(pid) - idle_descriptors)}
        metrics = await read_metrics(crowd.port)
        return held | {
            name: metrics[name]
            for name in ("num_used_tokens", "num_running_reqs", "num_queue_reqs")
        }

    held = await still_held()
    try:
        async with crowd.patience.limit(SETTLE_SECONDS):
            while any(held.values()):
                held = await still_held()
    except TimeoutError:
        crowd.fault(f"Not given back: {held}")

    # Whatever the counters say, this runs only if every page can be had.
    whole = dict(prompt=[5] * (CACHE_TOKENS - 1), max_tokens=1)
    try:
        async with crowd.patience.limit(PATIENCE_SECONDS):
            answer = await ask(crowd.port, post("/v1/completions", whole, ADMIN_KEY))
        if answer.status != 200:
            crowd.fault(f"A prompt as large as the cache fails: {answer.body!r}")
    except (OSError, EOFError) as error:
        crowd.fault(f"A prompt as large as the cache gets no answer: {error!r}")
    return {"Cache slots and descriptors not given back": str(sum(held.values()))}


def check_coverage(crowd: Crowd, work: Counter[str]) -> Figures:
    uncached = work["prompt_tokens_total"] - work["cached_tokens_total"]
    counts = {outcome: crowd.counts[outcome] for outcome in OUTCOMES + heavy.OUTCOMES} | {
        "Requests cancelled in the engine": work["num_aborted_requests_total"],
        "Preemptions": work["num_retracted_reqs"],
        "Tokens generated": work["generation_tokens_total"],
        "Drafts accepted": work["spec_accepted_tokens_total"],
        "Prompt tokens found in the cache": work["cached_tokens_total"],
        "Times that other prompt tokens filled the cache": uncached // CACHE_TOKENS,
    }
    for name, count in counts.items():
        if count == 0:
            crowd.fault(f"{name}: never arose")
    return {name: f"{count:,}" for name, count in counts.items()}


async def soak(crowd: Crowd, pid: int, clients: int, seconds: float) -> Figures:
    idle_descriptors = descriptors(pid)
    keeping_time = asyncio.create_task(crowd.patience.keep_time())
    heavies = heavy.Heavies(crowd, CACHE_TOKENS)
    await crowd.learn_quiet_answers()
    await heavies.learn_quiet_answers()
    before = await read_metrics(crowd.port)
    cpu_before = cpu_seconds(pid)

    resident = await strain(heavies, pid, clients, seconds)
    cpu = cpu_seconds(pid) - cpu_before
    work = await read_metrics(crowd.port) - before
    figures = {
        **check_coverage(crowd, work),
        **await check_all_returned(crowd, pid, idle_descriptors),
        **check_memory(crowd, resident, peak_mb(pid)),
        "The server's CPU time, s": f"{cpu:.0f}",
    }
    keeping_time.cancel()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--program", type=Path, default=HALFBYTE)
    parser.add_argument("--memory-cap-mb", type=int, default=1000, help="beyond that of start-up")
    options, more_flags = parser.parse_known_args()
    if not (1 <= options.clients <= 1000 and 0.25 <= options.minutes <= 24 * 60):
        parser.error("--clients must be from 1 to 1000, and --minutes from 0.25 to 1440")

    with tempfile.TemporaryDirectory() as folder:
        keys = Path(folder, "keys")
        keys.write_text("\n".join([*TENANT_KEYS, HEAVY_KEY, MODEST_KEY]))
        flags = (*FLAGS, "--api-key-file", keys, *more_flags)
        with halfbyte(MODEL, *flags, program=options.program) as server:
            cap_memory(server.pid, options.memory_cap_mb)
            crowd = Crowd(server.port, Patience(server.pid), make_cases(CASES, random.Random(0)))
            try:
                figures = asyncio.run(
                    soak(crowd, server.pid, options.clients, options.minutes * 60)
                )
            finally:
                for kind, count in crowd.faults.items():
                    print(f"FAILED {count} times: {kind}")

    print(f"| {options.clients} clients for {options.minutes:g} minutes | |\n|---|---|")
    for name, value in (figures | {"Faults": str(crowd.faults.total())}).items():
        print(f"| {name} | {value} |")
    raise SystemExit(1 if crowd.faults else 0)


if __name__ == "__main__":
    main()
