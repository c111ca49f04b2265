"""What two ranks of one thread keep of the speed of one rank with two, and what each holds.

python3 -m benchmarks.ranks SLICE
"""

import argparse
import contextlib
import functools
import re
import statistics
from pathlib import Path

from .measures import decode, prefill, random_prompt
from .servers import HALFBYTE, Server, in_turn, ratio_cell, running

MPIRUN = "mpirun --allow-run-as-root --bind-to none --mca btl self,vader -n 2"
ROWS = {"prefill 512": prefill(512), "decode": decode(32), "decode, 16 streams": decode(8, 16)}


def peak_bytes(server: Server) -> int:
    """Of the largest process: the server's own, or one that it launched."""
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in [server.pid, *children])
    return 1024 * max(map(int, re.findall(r"VmHWM:\s*(\d+)", statuses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    serve = [HALFBYTE, "serve", "--model-path", arguments.model, "--speculative-algorithm", "none"]
    two_ranks = [*serve, "--tp", 2, "--threads", 1]
    commands = ([*serve, "--threads", 2], two_ranks, [*MPIRUN.split(), *two_ranks])

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(running(command)) for command in commands]
        for server in servers:
            server.seconds_for([random_prompt(512)], 4)

        print("| | One rank | TP2, threads | TP2, MPI |\n|---|---|---|---|")
        for name, measure in ROWS.items():
            sides = [functools.partial(measure, server) for server in servers]
            one, *others = in_turn(sides, arguments.rounds)
            ratios = " | ".join(ratio_cell(rates, one) for rates in others)
            print(f"| {name} | {statistics.median(one):.1f} tokens/s | {ratios} |", flush=True)

        whole, *peaks = map(peak_bytes, servers)
        shares = " | ".join(f"{peak / whole:.2f}" for peak in peaks)
        print(f"| Peak RSS of a process | {whole / 1e9:.2f} GB | {shares} |")


if __name__ == "__main__":
    main()
