"""Races `halfbyte quantize --method rtn` against AMD Quark, and compares every tensor.

From the repository root, after `make build`:
    tools/venv.sh tools/requirements-quantizers.txt python benchmarks/quantize_against_quark.py

The input is one MoE layer with GLM-5.2's widths and random BF16 weights, unless --model gives a
folder. Quark's time leaves out its imports; halfbyte's is that of the whole process, which also
waits for its output to reach the disk.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

HIDDEN, WIDTH, HEAD, VOCAB = 6144, 2048, 128, 384
EXPERTS_PER_SHARD = 4

# A child inherits its parent's peak size, so a small process stands between us and halfbyte.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def write_model(folder: Path, experts: int) -> None:
    torch.manual_seed(0)
    noise = (torch.randn(HIDDEN * WIDTH + 3 * experts + 16) * 0.02).to(torch.bfloat16)
    shifts = iter(range(len(noise)))

    def weight(*shape: int) -> torch.Tensor:
        return noise[next(shifts) :][: torch.Size(shape).numel()].reshape(shape).clone()

    layer = "model.layers.0"
    shapes = {
        "model.embed_tokens": (VOCAB, HIDDEN),
        "lm_head": (VOCAB, HIDDEN),
        "model.norm": (HIDDEN,),
        f"{layer}.mlp.gate": (experts, HIDDEN),
        f"{layer}.self_attn.o_proj": (HIDDEN, HEAD),
        **{f"{layer}.self_attn.{x}_proj": (HEAD, HIDDEN) for x in "qkv"},
        **{f"{layer}.self_attn.{x}_norm": (HEAD,) for x in "qk"},
        **{f"{layer}.{x}_layernorm": (HIDDEN,) for x in ("input", "post_attention")},
    }
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for first in range(0, experts, EXPERTS_PER_SHARD):
        for expert in range(first, min(experts, first + EXPERTS_PER_SHARD)):
            name = f"{layer}.mlp.experts.{expert}"
            shapes |= {f"{name}.{x}_proj": (WIDTH, HIDDEN) for x in ("gate", "up")}
            shapes[f"{name}.down_proj"] = (HIDDEN, WIDTH)
        tensors = {f"{name}.weight": weight(*shape) for name, shape in shapes.items()}
        shard = f"model-{first:05}.safetensors"
        save_file(tensors, folder / shard)
        weight_map |= dict.fromkeys(tensors, shard)
        shapes = {}

    config = dict(
        model_type="qwen3_moe",
        dtype="bfloat16",
        vocab_size=VOCAB,
        hidden_size=HIDDEN,
        num_hidden_layers=1,
        num_attention_heads=1,
        num_key_value_heads=1,
        head_dim=HEAD,
        moe_intermediate_size=WIDTH,
        num_experts=experts,
        num_experts_per_tok=1,
    )
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "model.safetensors.index.json").write_text(json.dumps(dict(weight_map=weight_map)))
    os.sync()


def run_halfbyte(model: Path, output: Path, threads: int, method: str) -> tuple[float, float]:
    """The seconds and the peak resident bytes."""
    flags = dict(model=model, output=output, threads=threads, method=method)
    command = ["build/halfbyte", "quantize", *(f"--{k}={v}" for k, v in flags.items())]
    seconds, peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command]).split()
    return float(seconds), float(peak)


def run_quark(model: Path, output: Path, exclude: list[str]) -> float:
    from quark.torch import ModelQuantizer
    from quark.torch.quantization.config.config import QConfig
    from quark.torch.quantization.config.template import MXFP4Scheme

    quantizer = ModelQuantizer(QConfig(global_quant_config=MXFP4Scheme().config, exclude=exclude))
    start = time.perf_counter()
    quantizer.direct_quantize_checkpoint(str(model), str(output), device="cpu")
    return time.perf_counter() - start


def compare(ours: Path, theirs: Path) -> None:
    def tensors(folder: Path) -> dict[str, torch.Tensor]:
        return {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}

    left, right = tensors(ours), tensors(theirs)
    different = left.keys() ^ right.keys() or {k for k in left if not left[k].equal(right[k])}
    if different:
        raise SystemExit(f"these tensors differ: {sorted(different)}")
    print(f"all {len(left)} tensors are equal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a BF16 or F16 checkpoint's folder")
    parser.add_argument("--experts", type=int, default=8, help="each takes 75 MB")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-quark", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    with tempfile.TemporaryDirectory() as scratch:
        model = arguments.model or Path(scratch, "input")
        if not arguments.model:
            write_model(model, arguments.experts)
        size = sum(file.stat().st_size for file in model.glob("*.safetensors"))
        outputs = Path(scratch, "outputs")

        seconds: dict[str, list[float]] = {}
        peak = 0.0
        for _ in range(arguments.rounds):
            shutil.rmtree(outputs, ignore_errors=True)
            os.sync()
            for method in ("rtn", "search"):
                taken, resident = run_halfbyte(model, outputs / method, arguments.threads, method)
                seconds.setdefault(method, []).append(taken)
                peak = max(peak, resident)
            if not arguments.without_quark:
                config = json.loads((outputs / "rtn/config.json").read_text())
                exclude = config["quantization_config"]["exclude"]
                seconds.setdefault("quark", []).append(run_quark(model, outputs / "quark", exclude))

        print(f"{size / 1e9:.2f} GB on {arguments.threads} threads")
        print(f"halfbyte's peak resident size: {peak / 1e6:.0f} MB")
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        for name, median in medians.items():
            spread = f"{min(seconds[name]):.2f} to {max(seconds[name]):.2f}"
            print(f"{name}: {median:.2f} s ({spread}), {size / median / 1e9:.2f} GB/s")
        if not arguments.without_quark:
            print(f"rtn is {medians['quark'] / medians['rtn']:.1f} times as fast as Quark")
            compare(outputs / "rtn", outputs / "quark")


if __name__ == "__main__":
    main()
