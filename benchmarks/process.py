"""What a process has used, as Linux counts it. Other work on the machine hardly changes these."""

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


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
