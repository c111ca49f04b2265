"""Checks `halfbyte bench` against a mock of known timing, SGLang's client, or the server's clock.

    python3 -m benchmarks.bench_accuracy mock
    python3 -m benchmarks.bench_accuracy sglang --python PYTHON_WITH_SGLANG
    python3 -m benchmarks.bench_accuracy server --python PYTHON_WITH_SGLANG

Prints a table, and exits with 1 if a figure is further off than the target.

SGLang's client uses /generate, its only route for exact lengths. Its duration includes a final
request to /server_info, which lowers the throughput of a short run.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .servers import HALFBYTE, HUB_MODEL, Json, Server, halfbyte, running

MOCK = [sys.executable, Path(__file__).with_name("timed_mock.py")]
SGLANG_CLIENT = "sglang.benchmark.server_traffic"  # bench_serving, as SGLang 1.0 names it
SHARED_FIGURES = [
    "total_output_tokens",
    "output_throughput",
    "median_ttft_ms",
    "median_tpot_ms",
    "median_e2e_latency_ms",
]
SERVER_FIGURES = {
    "mean_ttft_ms": "sglang:time_to_first_token_seconds",
    "mean_e2e_latency_ms": "sglang:e2e_request_latency_seconds",
}
LENGTHS = "--random-input-len 64 --random-output-len 32"
EXACT_PROMPTS = "sglang --tokenize-prompt"  # its client's only way to send an exact length

# The server leaves the client a core, and forgets the prompts, which SGLang's client repeats.
ENGINE = ["--threads", 1, "--disable-radix-cache", "--speculative-algorithm", "none"]

Client = Callable[[], Json]


@dataclass(frozen=True)
class Row:
    case: str
    figure: str
    expected: float
    measured: float


def result_of(command: Sequence[object]) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "result.json"
        words = [*map(str, command), "--output-file", str(file)]
        ending = subprocess.run(words, capture_output=True, text=True, check=False)
        if ending.returncode != 0:
            raise SystemExit(f"{words[0]} failed:\n{ending.stderr[-2000:]}")
        return dict(json.loads(file.read_text()))


def bench(server: Server, flags: str) -> Json:
    return result_of([HALFBYTE, "bench", "--base-url", server.url, *flags.split()])


def paced(rate: int, prompts: int, tokens: int, ttft: float, tpot: float) -> Iterator[Row]:
    with running([*MOCK, "--ttft", ttft, "--tpot", tpot, "--tokens-a-chunk", 3]) as server:
        flags = f"--request-rate {rate} --num-prompts {prompts} --output-len {tokens}"
        point = bench(server, flags + " --arrivals even --warmup-requests 0")["points"][0]
    seconds = (prompts - 1) / rate + ttft + (tokens - 1) * tpot
    case = f"{rate} requests/s, 3 tokens a chunk"
    yield Row(case, "median_ttft_ms", 1000 * ttft, point["median_ttft_ms"])
    yield Row(case, "median_tpot_ms", 1000 * tpot, point["median_tpot_ms"])
    yield Row(case, "output_throughput", prompts * tokens / seconds, point["output_throughput"])


def many_streams(streams: int, tokens: int, ttft: float, tpot: float) -> Iterator[Row]:
    """The streams open over five seconds, and all are open before the first ends."""
    with running([*MOCK, "--ttft", ttft, "--tpot", tpot]) as server:
        flags = f"--request-rate {streams / 5} --num-prompts {streams} --output-len {tokens}"
        point = bench(server, flags + " --warmup-requests 0")["points"][0]
        most_open = server.ask("/health")["streams"]
    case = f"{streams} streams, {streams / tpot:.0f} chunks/s"
    seconds = 5 + ttft + (tokens - 1) * tpot
    yield Row(case, "streams open at once", streams, most_open)
    for name in ("median", "p99"):
        yield Row(case, f"{name}_ttft_ms", 1000 * ttft, point[f"{name}_ttft_ms"])
        yield Row(case, f"{name}_tpot_ms", 1000 * tpot, point[f"{name}_tpot_ms"])
    yield Row(case, "output_throughput", streams * tokens / seconds, point["output_throughput"])


def knee(prompts: int, ttft: float, bound: float) -> Iterator[Row]:
    """Past the server's pace, each request waits longer than the last by the gaps' difference."""
    with running([*MOCK, "--ttft", ttft, "--tpot", 0.001, "--one-prompt-at-a-time"]) as server:
        flags = f"--request-rate 40 --num-prompts {prompts} --max-ttft {bound} --output-len 2"
        found = bench(server, flags + " --arrivals even --knee-precision 0.02")["knee"]
    gap = ttft - (bound - ttft) / (0.95 * (prompts - 1))
    yield Row("One prompt at a time", "the knee's request_rate", 1 / gap, found["request_rate"])


def against_mock() -> Iterator[Row]:
    yield from paced(rate=20, prompts=60, tokens=50, ttft=0.2, tpot=0.02)
    yield from many_streams(streams=1000, tokens=120, ttft=0.5, tpot=0.05)
    yield from knee(prompts=100, ttft=0.02, bound=0.2)


def both_clients(
    server: Server, shape: str, backend: str, flags: argparse.Namespace
) -> dict[str, Client]:
    sglang = (
        f"-m {SGLANG_CLIENT} --backend {backend} --base-url {server.url} --model {flags.model} "
        f"{shape} --dataset-name random-ids --random-range-ratio 1 --disable-tqdm"
    )
    return {
        "SGLang": lambda: result_of([flags.python, *sglang.split()]),
        "bench": lambda: bench(server, f"{shape} --tokenizer {flags.model}")["points"][0],
    }


def compare_clients(case: str, clients: dict[str, Client], rounds: int) -> Iterator[Row]:
    """The machine's speed drifts, so a run counts only against the other one of its round."""
    pairs = [
        {name: clients[name]() for name in sorted(clients, reverse=number % 2 == 1)}
        for number in range(rounds)
    ]
    for figure in SHARED_FIGURES:
        ratio = statistics.median(pair["bench"][figure] / pair["SGLang"][figure] for pair in pairs)
        expected = statistics.median(pair["SGLang"][figure] for pair in pairs)
        yield Row(case, figure, expected, expected * ratio)


def chosen_shape(flags: argparse.Namespace) -> str:
    return f"{LENGTHS} --num-prompts {flags.num_prompts} --max-concurrency {flags.at_once}"


def against_sglang(flags: argparse.Namespace) -> Iterator[Row]:
    with running([*MOCK, "--ttft", 0.2, "--tpot", 0.01]) as server:
        shape = f"{LENGTHS} --num-prompts 24 --max-concurrency 8"
        clients = both_clients(server, shape, "sglang-oai", flags)
        yield from compare_clients("Mock, 8 at once", clients, 1)

    with halfbyte(flags.model, *ENGINE) as server:
        clients = both_clients(server, chosen_shape(flags), EXACT_PROMPTS, flags)
        yield from compare_clients(f"halfbyte, {flags.at_once} at once", clients, flags.rounds)


def counter(page: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^{name}(?:\{{.*\}})? (\S+)$", page, re.MULTILINE)))


def against_server(flags: argparse.Namespace) -> Iterator[Row]:
    """Each client against the server's own times for the same requests, whatever its speed."""
    with halfbyte(flags.model, *ENGINE) as server:
        shape = f"{chosen_shape(flags)} --warmup-requests 0"
        for case, client in both_clients(server, shape, EXACT_PROMPTS, flags).items():
            before = server.read("/metrics")
            result = client()
            after = server.read("/metrics")
            for figure, histogram in SERVER_FIGURES.items():
                seconds, requests = (
                    counter(after, histogram + part) - counter(before, histogram + part)
                    for part in ("_sum", "_count")
                )
                yield Row(case, figure, 1000 * seconds / requests, result[figure])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", choices=["mock", "sglang", "server"])
    parser.add_argument("--python", default=sys.executable, help="one that can import sglang")
    parser.add_argument("--model", default=HUB_MODEL)
    parser.add_argument("--num-prompts", type=int, default=4)
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    rows, target = {
        "mock": (against_mock(), 0.03),
        "sglang": (against_sglang(flags), 0.05),
        "server": (against_server(flags), 0.05),
    }[flags.against]
    worst = 0.0
    print(f"| Case | Figure | {flags.against} | Measured | Difference |\n|---|---|---|---|---|")
    for row in rows:
        error = row.measured / row.expected - 1
        worst = max(worst, abs(error))
        cells = f"{row.expected:.5g} | {row.measured:.5g} | {error:+.1%}"
        print(f"| {row.case} | {row.figure} | {cells} |", flush=True)
    sys.exit(worst > target)


if __name__ == "__main__":
    main()
