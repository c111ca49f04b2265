"""How the server's CPU time and peak memory grow when one thing grows tenfold.

python3 -m benchmarks.scaling

Each figure is from a server of its own, after a small request of the same kind. Memory is how far
the peak RSS rose. A request that is longer than the model's context is refused once it has been
parsed, rendered and tokenized, which leaves the model out of its cost.
"""

import argparse
import asyncio
import ctypes
import random
import resource
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .long_request import TASK, Turn, as_chat, as_messages, as_responses
from .process import cpu_seconds, memory_mib
from .servers import Json, halfbyte
from .soak.cases import CHAT, COMPLETIONS, MODEL
from .soak.wire import ask, post

PR_SET_THP_DISABLE = 41
SENTENCE = "Mia has 23 apples. "
FLAGS = ("--threads", 1, "--speculative-algorithm", "none", "--max-total-tokens", 65_536)


@dataclass(frozen=True)
class Growth:
    name: str
    usual: int
    path: str
    bodies: Callable[[int], list[Json]]  # to send at once
    too_long: bool = False


def token_prompt(tokens: int) -> list[Json]:
    return [dict(prompt=random.choices(range(256), k=tokens), max_tokens=1)]


def text_prompt(size: int) -> list[Json]:
    return [dict(messages=[dict(TASK, content=SENTENCE * (size // len(SENTENCE)))])]


def streams(count: int, tokens: int = 32) -> list[Json]:
    body = dict(max_tokens=tokens, ignore_eos=True, stream=True, temperature=1)
    return [dict(body, prompt=random.choices(range(256), k=16)) for _ in range(count)]


def plain_messages(count: int) -> list[Json]:
    roles = ["user", "assistant"]
    return [dict(messages=[dict(role=roles[n % 2], content=SENTENCE) for n in range(count)])]


def agent(convert: Callable[[list[Turn]], Json]) -> Callable[[int], list[Json]]:
    return lambda calls: [
        convert(
            [Turn(f"call_{n}", SENTENCE, dict(path=str(n)), SENTENCE * 9) for n in range(calls)]
        )
    ]


GROWTHS = [
    Growth("Tokens of a prompt", 400, COMPLETIONS, token_prompt),
    Growth("Tokens of an answer", 400, COMPLETIONS, lambda tokens: streams(1, tokens)),
    Growth("Streams at once", 100, COMPLETIONS, streams),
    Growth("Bytes of a message", 500_000, CHAT, text_prompt, True),
    Growth("Messages", 2000, CHAT, plain_messages, True),
    Growth("Tool calls, in a chat", 600, CHAT, agent(as_chat), True),
    Growth("Tool calls, in Messages", 600, "/v1/messages", agent(as_messages), True),
    Growth("Tool calls, in Responses", 600, "/v1/responses", agent(as_responses), True),
]


async def send(port: int, growth: Growth, size: int) -> None:
    requests = [post(growth.path, body) for body in growth.bodies(size)]
    for answer in await asyncio.gather(*(ask(port, request) for request in requests)):
        if answer.status != 200 and not (growth.too_long and b"is too long" in answer.body):
            raise SystemExit(f"{growth.name}, {size}: {answer.body[:500]!r}")


def measure(growth: Growth, size: int, flags: list[str]) -> tuple[float, float]:
    """Milliseconds and MiB."""
    with halfbyte(
        MODEL, *FLAGS, "--context-length", 64 if growth.too_long else 4096, *flags
    ) as server:
        asyncio.run(send(server.port, growth, growth.usual // 50))
        Path(f"/proc/{server.pid}/clear_refs").write_text("5")  # restarts the peak
        cpu, memory = cpu_seconds(server.pid), memory_mib(server.pid, "VmRSS")
        asyncio.run(send(server.port, growth, size))
        return 1000 * (cpu_seconds(server.pid) - cpu), memory_mib(server.pid, "VmHWM") - memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", help="a part of the names of the rows to run")
    options, flags = parser.parse_known_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The servers inherit this. With huge pages, their caches would grow in steps of many MiB.
    ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)

    print(
        "| What grows | From, to | CPU, ms | Ratio | Peak RSS, MiB | Ratio |"
        + "\n"
        + "|---" * 6
        + "|"
    )
    for growth in (each for each in GROWTHS if options.only in each.name):
        sizes = (growth.usual, 10 * growth.usual)
        rounds = [[measure(growth, size, flags) for size in sizes] for _ in range(options.rounds)]
        cells = [growth.name, "{:,}; {:,}".format(*sizes)]
        for kind in range(2):
            usual, tenfold = (statistics.median(run[i][kind] for run in rounds) for i in range(2))
            cells += [f"{usual:,.1f}; {tenfold:,.1f}", f"{tenfold / usual:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
