"""Servers on the loopback interface, and timing them in turn."""

import contextlib
import json
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HALFBYTE = Path(__file__).resolve().parents[1] / "build" / "halfbyte"
HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 900
MOST_STOLEN_SHARE = 0.15
RETRY_SECONDS = 5

Json = dict[str, Any]


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])

    def read(self, path: str, body: Json | None = None) -> str:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=3600) as answer:
            return str(answer.read().decode())

    def ask(self, path: str, body: Json | None = None) -> Json:
        return dict(json.loads(self.read(path, body)))

    def seconds_for(self, prompts: Sequence[list[int]], tokens: int) -> float:
        """Continues all the prompts at once. Sampling keeps the streams' experts apart."""

        def complete(prompt: list[int]) -> None:
            body = dict(prompt=prompt, max_tokens=tokens, ignore_eos=True, temperature=1, top_k=40)
            try:
                answer = self.ask("/v1/completions", body | dict(seed=random.getrandbits(30)))
            except urllib.error.HTTPError as error:
                raise SystemExit(f"{self.url} refused a request: {error.read()[:500]!r}") from None
            if answer["usage"]["completion_tokens"] != tokens:
                raise SystemExit(f"{self.url} did not give {tokens} tokens: {answer}")

        start = time.perf_counter()
        with ThreadPoolExecutor(len(prompts)) as pool:
            list(pool.map(complete, prompts))
        return time.perf_counter() - start


@contextlib.contextmanager
def running(command: Sequence[object], env: Mapping[str, str] | None = None) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]

    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, env={**os.environ, **(env or {})})
        server = Server(f"http://127.0.0.1:{port}", process.pid)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    output = Path(log.name).read_text(errors="replace")
                    raise SystemExit(f"{words[0]} did not start:\n{output[-2000:]}")
                time.sleep(0.02)
            yield server
        finally:
            if status := process.poll():
                output = Path(log.name).read_text(errors="replace")
                print(f"{words[0]} ended with {status}:\n{output[-500:]}", file=sys.stderr)
            # A launcher that is killed outright leaves its ranks running.
            process.send_signal(signal.SIGTERM if words[0] == "mpirun" else signal.SIGKILL)
            process.wait()


def _is_ready(server: Server) -> bool:
    try:
        return server.ask("/health").get("status") == "ok"
    except OSError:
        return False


def halfbyte(
    model: object, *flags: object, program: Path = HALFBYTE
) -> contextlib.AbstractContextManager[Server]:
    return running([program, "serve", "--model-path", model, *flags])


def _ticks() -> tuple[int, int]:
    columns = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return sum(columns), columns[-1]


def undisturbed(measure: Callable[[], float]) -> float:
    """Repeats a short sample if the hypervisor took the CPU away meanwhile, or else says so."""
    deadline = time.monotonic() + RETRY_SECONDS
    while True:
        total, stolen = _ticks()
        value = measure()
        total_after, stolen_after = _ticks()
        share = (stolen_after - stolen) / max(1, total_after - total)
        if share <= MOST_STOLEN_SHARE:
            return value
        if time.monotonic() > deadline:
            print(f"warning: {share:.0%} of the CPU was stolen from a sample", flush=True)
            return value


def in_turn(measures: Sequence[Callable[[], float]], rounds: int) -> list[list[float]]:
    """Each measure's samples. Every other round runs them in reverse."""
    samples: list[list[float]] = [[] for _ in measures]
    for number in range(rounds):
        for index in sorted(range(len(measures)), reverse=number % 2 == 1):
            samples[index].append(undisturbed(measures[index]))
    return samples


def ratio_cell(ours: Sequence[float], theirs: Sequence[float]) -> str:
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
