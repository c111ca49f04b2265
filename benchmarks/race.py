"""Races halfbyte against ik_llama.cpp, both through their HTTP servers, and prints the table.

python -m benchmarks.race --peer FOLDER_WITH_LLAMA_SERVER --work FOLDER [ROW_PATTERN]

The slices are written into the work folder for both sides; the largest takes 22 GB there. The rows
of the hub model need its hub-bf16.gguf and hub-mxfp4.gguf in that folder, from the peer's tools.
"""

import argparse
import contextlib
import functools
import re
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .family_slices import GptOss, Qwen35
from .gguf import Model, write_gguf
from .measures import Measure, decode, decode_at_depth, prefill, random_prompt
from .servers import HALFBYTE, HUB_MODEL, halfbyte, in_turn, ratio_cell, running
from .slice_gguf import Slice

PEER_FLAGS = "-rtr -fa on -b 2048 -ub 2048 --cache-ram 0 --no-warmup --log-disable"
PEER_ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


@dataclass(frozen=True)
class Row:
    name: str
    measure: Measure
    target: float
    slow: bool = False  # gets fewer rounds
    with_all_rows: bool = False


@dataclass(frozen=True)
class Heat:
    """Rows that share their servers."""

    name: str
    model: Model | None  # None for the hub model
    rows: Sequence[Row]
    flags: str = ""
    peer_flags: str = "-c 4608"
    one_at_a_time: bool = False


ALL_MXFP4 = "--quantization mxfp4 --dense-quantization mxfp4"
FP8_CACHE = "--kv-cache-dtype fp8_e4m3"
STREAMS = "-c 4096 -np 16"
WIDE = Slice(dense_layers=0, experts=256)
DEEP = Slice(moe_layers=7)
FAMILY_ROWS = [Row("prefill 512", prefill(512), 1), Row("decode", decode(48), 1)]

HEATS = [
    Heat(
        "eight-layers",
        DEEP,
        [
            Row("prefill 512", prefill(512), 2.0),
            Row("prefill 4096", prefill(4096), 2.0, slow=True),
            Row("decode", decode(48), 1.1),
        ],
        flags=FP8_CACHE,
    ),
    Heat(
        "eight-layers",
        DEEP,
        [Row("decode at depth 8192", decode_at_depth(8192, 32), 1.5)],
        flags=FP8_CACHE,
        peer_flags="-c 8704 --dsa",
    ),
    Heat(
        "eight-layers", DEEP, [Row("decode, 16 streams", decode(16, 16), 1.6)], FP8_CACHE, STREAMS
    ),
    Heat(
        "slice",
        Slice(),
        [
            Row("prefill 512", prefill(512), 2.0, with_all_rows=True),
            Row("prefill 4096", prefill(4096), 2.0, slow=True, with_all_rows=True),
            Row("decode", decode(48), 1.1),
        ],
    ),
    Heat(
        "slice",
        Slice(),
        [Row("decode at depth 8192", decode_at_depth(8192, 32), 1.5)],
        peer_flags="-c 8704 --dsa",
    ),
    Heat("slice", Slice(), [Row("decode, 16 streams", decode(16, 16), 1.6)], peer_flags=STREAMS),
    Heat(
        "256-experts",
        WIDE,
        [
            Row("prefill 2048", prefill(2048), 1.6, slow=True, with_all_rows=True),
            Row("decode, 16 streams", decode(12, 16), 1.15),
        ],
        flags="--chunked-prefill-size 2048",
        peer_flags="-c 36864 -np 16",
        one_at_a_time=True,
    ),
    Heat(
        "bf16-attention",
        Slice(attention="bf16"),
        [Row("prefill 512", prefill(512), 1.5, with_all_rows=True), Row("decode", decode(32), 1.0)],
    ),
    Heat("qwen3.5-bf16", Qwen35("bf16"), FAMILY_ROWS, "--quantization mxfp4"),
    Heat("qwen3.5-mxfp4", Qwen35("mxfp4"), FAMILY_ROWS, ALL_MXFP4),
    Heat("gpt-oss-bf16", GptOss("bf16"), FAMILY_ROWS, "--compute-all-rows"),
    Heat(
        "gpt-oss-mxfp4",
        GptOss("mxfp4"),
        FAMILY_ROWS,
        "--compute-all-rows --dense-quantization mxfp4",
    ),
    *(
        Heat(
            name, None, [Row("prefill 512", prefill(512), 1), Row("decode", decode(128), 1)], flags
        )
        for name, flags in (("hub-bf16", ""), ("hub-mxfp4", ALL_MXFP4))
    ),
]


def prepare_models(heat: Heat, work: Path) -> tuple[object, Path]:
    ours, theirs = work / heat.name, work / f"{heat.name}.gguf"
    if heat.model is None:
        return HUB_MODEL, theirs
    if not ours.exists():
        subprocess.run([HALFBYTE, "synth", "--output", ours, *heat.model.synth_flags()], check=True)
    if not theirs.exists():
        write_gguf(heat.model, theirs)
    return ours, theirs


def run_heat(heat: Heat, rows: Sequence[Row], arguments: argparse.Namespace) -> None:
    ours, theirs = prepare_models(heat, arguments.work)
    if not theirs.exists():
        print(f"| {heat.name} | not run: there is no {theirs} | | | |")
        return

    threads = arguments.threads
    flags = ["--threads", threads, "--speculative-algorithm", "none", *heat.flags.split()]
    of_model = heat.model.peer_flags() if heat.model else ""
    peer_flags = f"{PEER_FLAGS} {heat.peer_flags} {of_model}".split()
    peer = [arguments.peer / "llama-server", "-m", theirs, "-t", threads, *peer_flags]
    sides = [running(peer, PEER_ENVIRONMENT), halfbyte(ours, *flags)]
    if any(row.with_all_rows for row in rows):
        sides.append(halfbyte(ours, *flags, "--compute-all-rows"))

    numbered = list(enumerate(sides))
    samples: dict[tuple[str, int], list[float]] = {}
    for together in [[side] for side in numbered] if heat.one_at_a_time else [numbered]:
        with contextlib.ExitStack() as stack:
            servers = {number: stack.enter_context(side) for number, side in together}
            for server in servers.values():
                server.seconds_for([random_prompt(128)], 4)
            for row in rows:
                racing = [number for number in servers if number < 2 or row.with_all_rows]
                measures = [functools.partial(row.measure, servers[number]) for number in racing]
                rounds = arguments.slow_rounds if row.slow else arguments.rounds
                for number, values in zip(racing, in_turn(measures, rounds), strict=True):
                    samples[row.name, number] = values

    for row in rows:
        peer_rates = samples[row.name, 0]
        for number, note, target in ((1, "", row.target), (2, ", all rows", "")):
            if rates := samples.get((row.name, number)):
                print(
                    f"| {heat.name}: {row.name}{note} | {statistics.median(rates):.1f} "
                    f"| {statistics.median(peer_rates):.1f} | {ratio_cell(rates, peer_rates)} "
                    f"| {target} |",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--slow-rounds", type=int, default=3, help="for the long prompts")
    arguments = parser.parse_args()

    arguments.work.mkdir(parents=True, exist_ok=True)
    print("| Tokens/s | halfbyte | ik_llama.cpp | Ratio (range) | Target |\n|---|---|---|---|---|")
    for heat in HEATS:
        rows = [
            row for row in heat.rows if re.search(arguments.pattern, f"{heat.name}: {row.name}")
        ]
        if rows:
            run_heat(heat, rows, arguments)


if __name__ == "__main__":
    main()
