"""Weights stay at their stored width, and loading holds no second copy."""

import os
import re
import subprocess

import pytest
from conftest import PROGRAM

UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def logged_bytes(log, name):
    number, unit = re.search(rf"{name} ([\d.]+) (\w+)", log).groups()
    return float(number) * UNITS[unit]


@pytest.mark.parametrize("attention", ["mxfp4", "bf16"])
def test_peak_memory_is_near_the_checkpoints_size(tmp_path, attention):
    model = tmp_path / "slice"
    synth = ["synth", "--output", model, "--experts", "16", "--attention-dtype", attention]
    subprocess.run([PROGRAM, *synth], check=True)
    stored = sum(file.stat().st_size for file in model.glob("*.safetensors"))

    generate = ["generate", "--model-path", model, "--prompt", "Hello", "--max-tokens", "2"]
    sizes = ["--max-total-tokens", "64", "--chunked-prefill-size", "8"]
    with subprocess.Popen([PROGRAM, *generate, *sizes], stderr=subprocess.PIPE) as process:
        log = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    for file in model.iterdir():
        file.unlink()
    assert status == 0, log

    peak = usage.ru_maxrss * 1024
    print(f"peak RSS: {peak / stored:.3f} times the checkpoint")
    assert peak <= 1.15 * stored + logged_bytes(log, "scratch") + logged_bytes(log, "KV cache")
