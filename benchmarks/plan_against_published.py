"""What `halfbyte plan` says of each published result for GLM-5.x, and its error.

python3 -m benchmarks.plan_against_published GLM-5.2/config.json [FLAGS FOR PLAN]
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .servers import HALFBYTE

AMD = "--hardware mi355x --quantization mxfp4"
AMD_FP8 = "--hardware mi355x --quantization fp8"
TP8 = "--tp 8 --dp 1 --ep-size 1"
TP4_DP2 = "--tp 4 --dp 2 --ep-size 1"
MTP = "--speculative-num-steps 5"
LOADED = f"--preset 20k --max-ttft 5 {MTP}"
PLAIN_8K = "--input-len 8192 --output-len 1024 --speculative-algorithm none --max-concurrency"
ALONE = "single_stream_tokens_per_second"


@dataclass(frozen=True)
class Published:
    name: str
    value: float
    flags: str
    field: str = "output_throughput"


POINTS = [
    Published("ATOM, FP8, TP8: one stream", 73, f"{AMD_FP8} {TP8} {PLAIN_8K} 1", ALONE),
    Published(
        "Wafer, TP4 x DP2: p95 TTFT at 0.5 requests/s, ms",
        600,
        f"{AMD} {TP4_DP2} {LOADED} --request-rate 0.5 --arrivals even --num-prompts 20",
        "p95_ttft_ms",
    ),
    Published("Wafer, TP8: one stream", 213, f"{AMD} {TP8} --preset single-stream {MTP}", ALONE),
    Published("Wafer, TP8: 20k", 1461, f"{AMD} {TP8} {LOADED}"),
    Published("Wafer, TP4 x DP2: 20k, untuned", 1944, f"{AMD} {TP4_DP2} {LOADED}"),
    Published("Wafer, TP4 x DP2: 20k, tuned", 2626, f"{AMD} {TP4_DP2} {LOADED}"),
    Published("Wafer, B200: 20k", 3192, f"--hardware b200 --quantization nvfp4 {TP4_DP2} {LOADED}"),
    Published("ATOM, FP8, TP8: 64 streams", 10_853 / 9, f"{AMD_FP8} {TP8} {PLAIN_8K} 64"),
    Published("vLLM, TP8: 32 streams", 1078, f"{AMD} {TP8} {PLAIN_8K} 32"),
    Published("TileRT, GLM-5.3: one stream", 469, f"{AMD} {TP8} --preset single-stream", ALONE),
    Published(
        "SGLang, B300: one stream",
        500,
        f"--hardware b300 --quantization nvfp4 {TP8} --preset single-stream",
        ALONE,
    ),
]


def simulated(point: Published, config: str, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "plan.json"
        words = ["plan", "--model-path", config, "--output-file", str(result), *point.flags.split()]
        ending = subprocess.run([HALFBYTE, *words, *flags], capture_output=True, text=True)
        if ending.returncode != 0:
            raise SystemExit(ending.stderr)
        return float(json.loads(result.read_text())["layouts"][0][point.field])


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    print("| Point | Published | Simulated | Error |\n|---|---|---|---|")
    for point in POINTS:
        value = simulated(point, sys.argv[1], sys.argv[2:])
        error = value / point.value - 1
        print(f"| {point.name} | {point.value:.0f} | {value:.0f} | {error:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
