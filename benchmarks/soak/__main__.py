"""Loads a server of its own with good and bad clients, and fails if it does not hold up.

python3 -m benchmarks.soak

It fails on any 5xx or missing answer, an answer that differs from its quiet run, a page or a
descriptor that is not given back, resident memory that grows, or a kind of strain that never arose.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from ..process import cpu_seconds, descriptors, memory_mib
from ..servers import halfbyte
from .cases import MODEL, make_cases
from .clients import ADMIN_KEY, OUTCOMES, PATIENCE_SECONDS, STALL_SECONDS, TENANT_KEYS, Crowd
from .wire import ask, get, post

CASES = 200
CACHE_TOKENS = 2048
SEATS = 32
QUEUE = 96
MOST_GROWTH = 0.05  # of the median RSS, from the second quarter of the run to the last
SETTLE_SECONDS = 30
FLAGS = (
    *("--threads", 1, "--max-total-tokens", CACHE_TOKENS, "--chunked-prefill-size", 128),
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


async def strain(crowd: Crowd, pid: int, clients: int, seconds: float) -> list[float]:
    """Returns the server's RSS, second by second."""
    end = time.monotonic() + seconds
    resident = []
    async with asyncio.TaskGroup() as group:
        for seed in range(clients):
            group.create_task(crowd.run_client(seed, end))
        group.create_task(crowd.run_bursts(2 * (SEATS + QUEUE), end))
        while time.monotonic() < end:
            await asyncio.sleep(1)
            resident.append(memory_mib(pid, "VmRSS"))
            if len(resident) % 60 == 0:
                progress = f"{crowd.counts.total()} outcomes, {len(crowd.faults)} faults"
                print(f"{progress}, RSS {resident[-1]:.1f} MiB", flush=True)
    return resident


def check_memory(resident: list[float], faults: list[str]) -> Figures:
    size = len(resident) // 4
    quarters = [statistics.median(resident[i * size : (i + 1) * size]) for i in range(4)]
    if quarters[3] > quarters[1] * (1 + MOST_GROWTH):
        faults.append(f"RSS grows: from {quarters[1]:.1f} to {quarters[3]:.1f} MiB")
    return {"Median RSS of each quarter, MiB": ", ".join(f"{mib:.1f}" for mib in quarters)}


async def check_all_returned(crowd: Crowd, pid: int, idle_descriptors: int) -> Figures:
    for _ in range(SETTLE_SECONDS):
        await asyncio.sleep(1)
        held = {"descriptors": max(0, descriptors(pid) - idle_descriptors)}
        metrics = await read_metrics(crowd.port)
        held |= {n: metrics[n] for n in ("num_used_tokens", "num_running_reqs", "num_queue_reqs")}
        if not any(held.values()):
            break
    else:
        crowd.faults.append(f"Not given back: {held}")

    # Whatever the counters say, this runs only if every page can be had.
    whole = dict(prompt=[5] * (CACHE_TOKENS - 1), max_tokens=1)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            answer = await ask(crowd.port, post("/v1/completions", whole, ADMIN_KEY))
        if answer.status != 200:
            crowd.faults.append(f"A prompt as large as the cache fails: {answer.body!r}")
    except (OSError, EOFError) as error:
        crowd.faults.append(f"A prompt as large as the cache gets no answer: {error!r}")
    return {"Cache slots and descriptors not given back": str(sum(held.values()))}


def check_coverage(crowd: Crowd, work: Counter[str]) -> Figures:
    uncached = work["prompt_tokens_total"] - work["cached_tokens_total"]
    counts = {outcome: crowd.counts[outcome] for outcome in OUTCOMES} | {
        "Requests cancelled in the engine": work["num_aborted_requests_total"],
        "Preemptions": work["num_retracted_reqs"],
        "Tokens generated": work["generation_tokens_total"],
        "Drafts accepted": work["spec_accepted_tokens_total"],
        "Prompt tokens found in the cache": work["cached_tokens_total"],
        "Times that other prompt tokens filled the cache": uncached // CACHE_TOKENS,
    }
    crowd.faults += [f"Never arose: {name}" for name, count in counts.items() if count == 0]
    return {name: f"{count:,}" for name, count in counts.items()}


async def soak(crowd: Crowd, pid: int, clients: int, seconds: float) -> Figures:
    idle_descriptors = descriptors(pid)
    await crowd.learn_quiet_answers()
    before = await read_metrics(crowd.port)
    cpu_before = cpu_seconds(pid)

    resident = await strain(crowd, pid, clients, seconds)
    cpu = cpu_seconds(pid) - cpu_before
    work = await read_metrics(crowd.port) - before
    return {
        **check_coverage(crowd, work),
        **await check_all_returned(crowd, pid, idle_descriptors),
        **check_memory(resident, crowd.faults),
        "The server's CPU time, s": f"{cpu:.0f}",
    }


def report_faults(faults: list[str]) -> None:
    """The first of each kind."""
    for kind, count in Counter(fault.partition(":")[0] for fault in faults).items():
        first = next(fault for fault in faults if fault.startswith(kind))
        print(f"FAILED {count} times: {first:.1500}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=15)
    options, more_flags = parser.parse_known_args()
    if not (1 <= options.clients <= 1000 and 0.25 <= options.minutes <= 24 * 60):
        parser.error("--clients must be from 1 to 1000, and --minutes from 0.25 to 1440")

    with tempfile.TemporaryDirectory() as folder:
        keys = Path(folder, "keys")
        keys.write_text("\n".join(TENANT_KEYS))
        with halfbyte(MODEL, *FLAGS, "--api-key-file", keys, *more_flags) as server:
            port = int(server.url.rpartition(":")[2])
            crowd = Crowd(port, make_cases(CASES, random.Random(0)))
            try:
                figures = asyncio.run(
                    soak(crowd, server.pid, options.clients, options.minutes * 60)
                )
            finally:
                report_faults(crowd.faults)

    print(f"| {options.clients} clients for {options.minutes:g} minutes | |\n|---|---|")
    for name, value in (figures | {"Faults": str(len(crowd.faults))}).items():
        print(f"| {name} | {value} |")
    raise SystemExit(1 if crowd.faults else 0)


if __name__ == "__main__":
    main()
