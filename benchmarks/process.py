"""What a process has used, as Linux counts it. Other work on the machine hardly changes these."""

import contextlib
import resource
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads. The clock is the one that clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


def memory_mib(pid: int, name: str) -> float:
    """`name` is VmRSS, or VmHWM for the peak."""
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(f"{name}:"):
            return int(line.split()[1]) / 1024
    raise SystemExit(f"Process {pid} has ended.")


def peak_mb(pid: int) -> float:
    return memory_mib(pid, "VmHWM") * 2**20 / 1e6


def cap_memory(pid: int, more_mb: int) -> None:
    """Makes allocations fail once it has mapped so much more than now.

    RLIMIT_DATA counts the heap, thread stacks and every other private mapping that can be written.
    RLIMIT_AS would also count the 64 MiB that each malloc arena reserves and may never use. What is
    mapped already is left out, since by default the KV cache maps half of the free memory.
    """
    limit = int(memory_mib(pid, "VmData") * 2**20) + more_mb * 10**6
    resource.prlimit(pid, resource.RLIMIT_DATA, (limit, limit))


def seconds_without_a_core(pid: int) -> dict[str, float]:
    """How long each thread has been ready to run, but not running."""
    seconds = {}
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has just ended
            seconds[thread.name] = int((thread / "schedstat").read_text().split()[1]) / 1e9
    return seconds


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
