"""One tenant's tokens a second, over those of another build of the program.

python3 -m benchmarks.throughput OTHER/build/halfbyte

The default model is tiny, so that the scheduler and the server are a large part of each step.
"""

import argparse
import functools
import itertools
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .servers import HALFBYTE, Json, Server, halfbyte, in_turn
from .soak.cases import COMPLETIONS, MODEL

FLAGS = ("--max-total-tokens", 16_384, "--context-length", 2048)
PLAIN = ("--speculative-algorithm", "none")
DRAFTING = ("--speculative-num-steps", 3)


@dataclass(frozen=True)
class Row:
    name: str
    streams: int
    output_tokens: int
    prompt_tokens: int = 8
    flags: tuple[object, ...] = PLAIN
    fields: Callable[[int, int], Json] = lambda _round, _stream: {}


def long_regex(variant: int) -> Json:
    """Each character leads to a new state, and so needs a new mask."""
    return dict(regex=f"[a-z ]{{1000,{2000 + variant}}}")


ROWS = [
    Row("1 stream", 1, 1000),
    Row("32 streams", 32, 128),
    Row("8 streams, 3 drafts", 8, 256, flags=DRAFTING),
    Row("8 prompts of 1,000 tokens", 8, 1, prompt_tokens=1000),
    Row("16 streams, a known regex", 16, 192, fields=lambda _round, _stream: long_regex(0)),
    Row("16 streams, a new regex", 16, 192, fields=lambda round_, _stream: long_regex(round_)),
    Row(
        "16 streams, a new regex each",
        16,
        192,
        fields=lambda round_, stream: long_regex(16 * round_ + stream),
    ),
]


def measure(server: Server, row: Row) -> Callable[[], float]:
    """Each server gets the same requests in the same order."""
    numbers = itertools.count()

    def run() -> float:
        number = next(numbers)
        draw = random.Random(number)
        common = dict(max_tokens=row.output_tokens, ignore_eos=True, temperature=1)
        bodies = [
            common
            | row.fields(number, stream)
            | dict(prompt=draw.choices(range(256), k=row.prompt_tokens), seed=draw.getrandbits(30))
            for stream in range(row.streams)
        ]
        start = time.perf_counter()
        with ThreadPoolExecutor(row.streams) as pool:
            answers = list(pool.map(functools.partial(server.ask, COMPLETIONS), bodies))
        seconds = time.perf_counter() - start
        return float(sum(answer["usage"]["total_tokens"] for answer in answers)) / seconds

    run()
    return run


def compare(row: Row, options: argparse.Namespace) -> list[float]:
    row = replace(row, output_tokens=min(row.output_tokens, options.max_tokens))
    launch = (options.model_path, "--threads", options.threads, *FLAGS, *row.flags)
    with (
        halfbyte(*launch, program=options.program) as ours,
        halfbyte(*launch, program=options.other) as theirs,
    ):
        samples = in_turn([measure(ours, row), measure(theirs, row)], options.rounds)
    return [a / b for a, b in zip(*samples, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("other", type=Path)
    parser.add_argument("--program", type=Path, default=HALFBYTE)
    parser.add_argument("--model-path", type=Path, default=MODEL)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--max-tokens", type=int, default=1000, help="of any one answer")
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--only", default="", help="a part of the names of the rows to run")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")

    print("| Load | Ratio: median (quartiles) |\n|---|---|")
    for row in (each for each in ROWS if options.only in each.name):
        ratios = compare(row, options)
        low, median, high = statistics.quantiles(ratios)
        print(f"| {row.name} | {median:.3f} ({low:.3f} to {high:.3f}) |", flush=True)


if __name__ == "__main__":
    main()
